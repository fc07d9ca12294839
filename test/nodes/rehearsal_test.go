//go:build nodes

package nodes_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/test/nodes"
)

// rehearsal gives the standby us one workload for each fault that only a kubelet can show, and then mends them.
func rehearsal(s *scenario) {
	const absentImage = "localhost:1/ledger:absent"
	g := group("rehearsed", s.EU, s.US)
	g.Spec.Rehearse, g.Spec.Namespaces, g.Spec.TTL.Duration = nil, []string{restricted, plain, firewalled}, defaultTTL
	s.create(g)
	s.awaitGroup(g, 0)
	s.must(s.US.DropNamespace(s.Context(), guardPort, firewalled))
	settings := corev1.LocalObjectReference{Name: "settings"}

	start, wanted := time.Now(), []string{}
	var apps []app
	add := func(namespace, name, finding string, change func(a app)) {
		a := app{nodes.Deployment(namespace, g.Name, nodes.Template(name)), g}
		change(a)
		s.createIn(s.US, a.Deployment)
		apps, wanted = append(apps, a), append(wanted, "us could not start Deployment/"+namespace+"/"+name+": "+finding)
	}
	add(restricted, "wrong-tag", `(ErrImagePull|ImagePullBackOff): container baton-guard: .*ledger:absent`, func(a app) {
		withUserOfImage(a).pod().Containers[0].Image = absentImage
	})
	add(restricted, "pull-secret", `(ErrImagePull|ImagePullBackOff): image pull secret "registry" not found`, func(a app) {
		a.pod().Containers[0].Image, a.pod().ImagePullSecrets = absentImage, []corev1.LocalObjectReference{{Name: "registry"}}
	})
	add(restricted, "secret", `FailedMount: .*secret "settings" not found`, func(a app) {
		a.pod().Volumes = []corev1.Volume{{Name: "settings", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: settings.Name}}}}
		a.pod().Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "settings", MountPath: "/settings"}}
	})
	add(plain, "key", `CreateContainerConfigError: container app: couldn't find key url in ConfigMap plain/settings`, func(a app) {
		s.createIn(s.US, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: plain, Name: settings.Name}})
		a.Spec.Template = nodes.AsRoot(a.Spec.Template)
		a.pod().Containers[0].Env = []corev1.EnvVar{{Name: "URL", ValueFrom: &corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: settings, Key: "url"}}}}
	})
	add(restricted, "architecture", `CannotRun: container app: exec format error: the image's programs are built for s390x`, func(a app) {
		a.pod().Containers[0].Image = nodes.ForeignImage
	})
	add(firewalled, "blocked", `GuardHolding: its guard on node us gets no answer`, func(app) {})

	s.await("every finding", func(ctx context.Context) error {
		var now v1alpha1.FailoverGroup
		if err := s.AP.Client.Get(ctx, client.ObjectKeyFromObject(g), &now); err != nil || failuresIn(&now) < len(wanted) {
			return errors.Join(err, fmt.Errorf("the clusters are %+v", now.Status.Conditions))
		}
		return nil
	})
	s.Log("Every fault was named after", since(start))
	out, err := s.Shell(s.Context(), `kubectl baton status rehearsed --context ap || echo "exit code $?"`)
	s.must(err)
	for _, finding := range append(wanted, "exit code 2") {
		if !regexp.MustCompile(finding).MatchString(out) {
			s.Errorf("status lacks %s:\n%s", finding, out)
		}
	}

	start = time.Now()
	_, err = s.US.Exec(s.Context(), "ctr", "--namespace=k8s.io", "images", "tag", nodes.LedgerImage, absentImage)
	s.must(errors.Join(err, s.US.StopDropping(s.Context()), s.US.Apply(s.Context(), `
{apiVersion: v1, kind: Secret, metadata: {name: settings, namespace: restricted}}
---
{apiVersion: v1, kind: Secret, metadata: {name: registry, namespace: restricted}, type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: "{}"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: plain}, data: {url: here}}`)))
	_, err = s.US.Kubectl(s.Context(), "set", "image", "-n", restricted, "deployment/architecture", "app="+nodes.LedgerImage)
	s.must(err)
	s.awaitOutput(s.EU, "get failovergroup rehearsed -o jsonpath={.status.conditions}", "us could start every workload")
	s.Log("Every finding had cleared after", since(start))

	s.await("the rehearsal pods to go", func(ctx context.Context) error {
		var pods corev1.PodList
		if err := s.US.Client.List(ctx, &pods, client.HasLabels{workload.LabelRehearsal}); err != nil || len(pods.Items) > 0 {
			return errors.Join(err, fmt.Errorf("%d are left", len(pods.Items)))
		}
		return nil
	})
	for _, a := range apps {
		s.requireNeverRan(a)
	}
}

func failuresIn(g *v1alpha1.FailoverGroup) (count int) {
	for _, c := range g.Status.Clusters {
		if c.Rehearsal != nil {
			count += int(c.Rehearsal.Failures)
		}
	}
	return count
}
