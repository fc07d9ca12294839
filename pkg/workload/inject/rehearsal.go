package inject

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/guard"
	"github.com/baton-k8s/baton/pkg/guard/wire"
	"github.com/baton-k8s/baton/pkg/workload"
)

// RehearsalDeadline is how long a rehearsal pod may take, most of it to pull images. The kubelet then ends it, with or without Baton.
const RehearsalDeadline = 5 * time.Minute

// neverReady is a readiness gate that nothing sets, so that no Service sends a rehearsal pod traffic.
const neverReady = "baton.dev/never-ready"

// These ask the common service meshes to leave a pod alone.
var (
	noMeshLabels      = map[string]string{"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none", "kuma.io/sidecar-injection": "disabled"}
	noMeshAnnotations = map[string]string{"linkerd.io/inject": "disabled", "consul.hashicorp.com/connect-inject": "false"}
)

// RehearsalLabels returns the labels of a guarded rehearsal pod.
func RehearsalLabels() map[string]string {
	labels := map[string]string{workload.LabelRehearsal: "true", workload.LabelGuarded: "true"}
	maps.Copy(labels, noMeshLabels)
	return labels
}

// Rehearsal returns a pod that needs the images, Secrets and ConfigMaps of the given one, and runs none of its programs.
// It is built from a list of harmless fields, so a field that a later Kubernetes adds is left out. If guarded
// is set, original must have no Obstacle. The caller must name the pod and bind it to a node.
func Rehearsal(original *corev1.Pod, config SidecarConfig, guarded bool) *corev1.Pod {
	from := original.Spec.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: original.Namespace, Labels: RehearsalLabels(), Annotations: maps.Clone(noMeshAnnotations)},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(1)), ActiveDeadlineSeconds: new(int64(RehearsalDeadline.Seconds())),
			AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), ReadinessGates: []corev1.PodReadinessGate{{ConditionType: neverReady}},
			ServiceAccountName: from.ServiceAccountName, ImagePullSecrets: from.ImagePullSecrets, SecurityContext: from.SecurityContext,
			RuntimeClassName: from.RuntimeClassName, Tolerations: from.Tolerations, HostNetwork: from.HostNetwork, HostUsers: from.HostUsers,
		},
	}
	spec := &pod.Spec
	spec.Volumes = harmlessVolumes(from.Volumes)
	smallest := corev1.ResourceRequirements{Requests: resourceList("10m", "16Mi"), Limits: resourceList("100m", "48Mi")}
	smallest = resources(&corev1.PodSpec{Containers: []corev1.Container{{Resources: smallest}}}, config.Limits)
	// The init containers run beside the others, so that one attempt shows the faults of all.
	for _, c := range containers(from) {
		if c.SecurityContext != nil { // A dry run of the real pod shows whether its privileges are admitted.
			c.SecurityContext.Privileged = nil
			if c.SecurityContext.Capabilities != nil {
				c.SecurityContext.Capabilities.Add = nil
			}
		}
		spec.Containers = append(spec.Containers, rehearsalContainer(c, spec.Volumes, smallest))
		if profile := original.Annotations[appArmorAnnotation+c.Name]; profile != "" {
			pod.Annotations[appArmorAnnotation+c.Name] = profile
		}
	}
	if guarded {
		NewPlan(pod).Apply(pod, wire.RehearsalGroup, config)
	} else {
		setGuardedLabel(pod, false)
		addPullSecrets(spec, config)
	}
	addProgram(spec, config)
	var names []string
	for _, c := range containers(spec) {
		names = append(names, c.Name)
	}
	pod.Annotations["eks.amazonaws.com/skip-containers"] = strings.Join(names, ",") // They need no cloud credentials.
	return pod
}

// harmlessVolumes keeps what the kubelet copies from the API server, but for tokens.
// Mounting a claim may provision it or change its files' owner, even read-only.
func harmlessVolumes(all []corev1.Volume) (kept []corev1.Volume) {
	for _, v := range all {
		if v.Projected != nil {
			v.Projected.Sources = slices.DeleteFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool { return s.Secret == nil && s.ConfigMap == nil })
		}
		if v.Secret != nil || v.ConfigMap != nil || v.Image != nil || v.Projected != nil && len(v.Projected.Sources) > 0 {
			kept = append(kept, v)
		}
	}
	return kept
}

func rehearsalContainer(c *corev1.Container, volumes []corev1.Volume, resources corev1.ResourceRequirements) corev1.Container {
	r := corev1.Container{
		Name: c.Name, Image: c.Image, ImagePullPolicy: c.ImagePullPolicy, WorkingDir: c.WorkingDir, SecurityContext: c.SecurityContext, EnvFrom: c.EnvFrom,
		Command: []string{guard.InstalledProgram, guard.RehearseCommand}, Resources: resources, TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if len(c.Command) > 0 {
		r.Args = c.Command[:1]
	}
	// A variable that is read from a file needs the user's init container to have written it.
	r.Env = slices.DeleteFunc(c.Env, func(e corev1.EnvVar) bool { return e.ValueFrom != nil && e.ValueFrom.FileKeyRef != nil })
	for _, m := range c.VolumeMounts {
		if slices.ContainsFunc(volumes, func(v corev1.Volume) bool { return v.Name == m.Name }) {
			r.VolumeMounts = append(r.VolumeMounts, corev1.VolumeMount{Name: m.Name, MountPath: m.MountPath, ReadOnly: m.ReadOnly, SubPath: m.SubPath})
		}
	}
	return r
}

// addProgram gives each container a copy of Baton's program. A guard that runs in the user's image has brought one already.
func addProgram(spec *corev1.PodSpec, config SidecarConfig) {
	if !slices.ContainsFunc(spec.InitContainers, func(c corev1.Container) bool { return c.Name == InstallerName }) {
		c := installer(spec, config)
		user, _ := userOf(spec, &c)
		c.SecurityContext = restrictedContext(user)
		spec.InitContainers = append(spec.InitContainers, c)
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: InstallerName, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
	for i := range spec.Containers {
		c := &spec.Containers[i]
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: InstallerName, MountPath: guard.BinPath, ReadOnly: true})
	}
}
