package bench

import (
	"fmt"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/sandbox"
)

// BenchmarkUnlabelledPod times the creation of pods that are in no group: in a group's namespace, in another
// namespace of the same cluster, and in a cluster that has no Baton. Each has a ReplicaSet, as most pods do.
// Two more namespaces show the floors: one whose pods go through the no-op webhook, and one where a match condition on their owner spares them that.
func BenchmarkUnlabelledPod(b *testing.B) {
	const group, elsewhere, pods = "shop", "elsewhere", 64
	s := newFleetWithNoControllers(b)
	s.addGroups([]string{group})
	s.deployEverywhere([]string{group}, 0, 10)
	bare, err := controlplane.Start(s.ctx, controlplane.Options{Nodes: 1})
	s.must(err)
	b.Cleanup(bare.Stop)
	bare.StopControllers()

	type place struct {
		api  kubernetes.Interface
		pod  *corev1.Pod
		took []time.Duration
	}
	newPlace := func(plane *controlplane.ControlPlane, namespace string) *place {
		template := application(namespace, thousand, nil).Spec.Template
		s.must(plane.ApplyYAML(s.ctx, namespaceYAML(namespace)+fmt.Sprintf("---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: %s}}", namespace)))
		owner := metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "other-5c689d88bb", UID: "other", Controller: new(true)}
		meta := metav1.ObjectMeta{Namespace: namespace, GenerateName: owner.Name + "-", Labels: template.Labels, OwnerReferences: []metav1.OwnerReference{owner}}
		return &place{api: s.client(plane.Config), pod: &corev1.Pod{ObjectMeta: meta, Spec: template.Spec}}
	}
	beside, apart, noBaton := newPlace(s.eu.ControlPlane, group), newPlace(s.eu.ControlPlane, elsewhere), newPlace(bare, group)
	called, spared := newPlace(s.eu.ControlPlane, plainNamespace), newPlace(s.eu.ControlPlane, conditionsNamespace)
	s.addPodEntries(s.eu, s.addNoopWebhook(s.eu))
	s.awaitKnown(s.us, group, 10)
	for turn := range 1 + repeats(24) {
		for _, p := range []*place{noBaton, apart, spared, called, beside} {
			for range pods {
				began := time.Now()
				_, err := p.api.CoreV1().Pods(p.pod.Namespace).Create(s.ctx, p.pod, metav1.CreateOptions{})
				if s.must(err); turn > 0 { // The first warms up.
					p.took = append(p.took, time.Since(began))
				}
			}
		}
	}
	p50 := func(p *place) float64 { return ms(percentile(p.took, 50)) }
	record(b, within("Creating an unlabelled pod in a group's namespace, p50", "ms", p50(beside), p50(noBaton), 1.05))
	record(b, within("The same in another namespace", "ms", p50(apart), p50(noBaton), 1.05))
	record(b, figure{What: "The same through a webhook that does nothing", Unit: "ms", Value: p50(called), Baseline: p50(noBaton)})
	record(b, figure{What: "The same past a match condition on its owner", Unit: "ms", Value: p50(spared), Baseline: p50(noBaton)})
}

// addPodEntries registers a webhook for every pod in plainNamespace, and for those of one ReplicaSet in conditionsNamespace.
func (s fleet) addPodEntries(c *sandbox.Cluster, config admissionv1.WebhookClientConfig) {
	entry := func(namespace string, conditions ...admissionv1.MatchCondition) admissionv1.MutatingWebhook {
		e := plainEntry(namespace, config)
		e.ObjectSelector, e.NamespaceSelector = nil, &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
		e.Rules[0].APIGroups, e.Rules[0].Resources, e.MatchConditions = []string{""}, []string{"pods"}, conditions
		return e
	}
	s.must(c.Client.Create(s.ctx, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "no-op-pods"}, Webhooks: []admissionv1.MutatingWebhook{
		entry(plainNamespace), entry(conditionsNamespace, admissionv1.MatchCondition{Name: "owner", Expression: "object.metadata.ownerReferences.exists(o, o.name == 'member')"}),
	}}))
}
