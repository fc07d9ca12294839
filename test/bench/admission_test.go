package bench

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// BenchmarkAdmission times stored updates of running Deployments. The
// entries take short turns, so that all are measured under the same noise.
func BenchmarkAdmission(b *testing.B) {
	const group, deployments = "shop", 128
	s := newFleetWithNoControllers(b)
	s.addGroups([]string{group})
	s.addNoopWebhook(s.eu)
	s.addGatekeeper(s.eu)
	s.deployEverywhere([]string{group}, 0, deployments)
	s.deploy(s.eu, []string{peerNamespace}, 0, deployments, baselineLabels)
	s.deploy(s.eu, []string{plainNamespace}, 0, deployments, baselineLabels)
	s.deploy(s.eu, []string{conditionsNamespace}, 0, deployments, baselineLabels)

	api := s.client(s.eu.Config).AppsV1()
	for _, clients := range []int{1, 32} {
		took := map[string][]time.Duration{}
		for turn := range 1 + repeats(24) {
			for _, namespace := range []string{plainNamespace, conditionsNamespace, peerNamespace, group} {
				samples := make([]time.Duration, deployments)
				patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"example.com/release":"%d.%d"}}}`, clients, turn)
				s.each(deployments, clients, func(i int) error {
					began := time.Now()
					_, err := api.Deployments(namespace).Patch(s.ctx, fmt.Sprint("service-", i), types.MergePatchType, patch, metav1.PatchOptions{})
					samples[i] = time.Since(began)
					return err
				})
				if turn > 0 { // The first warms up.
					took[namespace] = append(took[namespace], samples...)
				}
			}
		}
		for _, target := range []struct{ p, times float64 }{{50, 1.15}, {99, 1.25}} {
			of := func(namespace string) float64 { return ms(percentile(took[namespace], target.p)) }
			what := fmt.Sprintf("Admission, %d at a time, p%g", clients, target.p)
			recordBoth(b, what, "ms", of(group), of(plainNamespace), of(conditionsNamespace), target.times)
			record(b, within(what+", against Gatekeeper", "ms", of(group), of(peerNamespace), 1))
		}
	}
}
