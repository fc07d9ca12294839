package nodes

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GroupLabel joins a workload to a group.
const GroupLabel = "baton.dev/group"

// Args returns the arguments that make cmd/ledger write as a workload, in a container of a Template.
func Args(workload string, flags ...string) []string {
	return append([]string{"-ledger=" + ledgerAddress, "-workload=" + workload}, flags...)
}

// Template is a pod whose container "app" writes to the ledger as that workload,
// with the given flags of cmd/ledger. It meets the restricted Pod Security level
// as user 1000, and has 3 s to stop.
func Template(workload string, flags ...string) corev1.PodTemplateSpec {
	field := func(name, path string) corev1.EnvVar {
		return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}}
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": workload}},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: new(int64(3)),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), RunAsUser: new(int64(1000)),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "app", Image: LedgerImage,
				Args: Args(workload, flags...),
				Env:  []corev1.EnvVar{field("NODE", "spec.nodeName"), field("POD", "metadata.name")},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

// AsRoot makes a Template's application run as root, with the runtime's default capabilities.
func AsRoot(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	root := template.DeepCopy()
	root.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(0))}
	root.Spec.Containers[0].SecurityContext = nil
	return *root
}

// Deployment runs one pod of a Template in a group, and is named for the template's workload.
func Deployment(namespace, group string, template corev1.PodTemplateSpec) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: template.Labels["app"], Labels: map[string]string{GroupLabel: group}},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(1)), Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}
}
