package bench

import (
	"flag"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/test/sandbox"
)

const thousand = 1000

var many = flag.Int("workloads", 10*thousand, "how many workloads the larger runs have; 0 skips them")

// BenchmarkPark moves one large group to and fro. Each time is from the first
// write to the last, as a watch shows them.
func BenchmarkPark(b *testing.B) {
	const group = "shop"
	s := newFleetWithNoControllers(b)
	s.addGroups([]string{group}, "stopTimeout: 1s") // No controller will confirm the parks.
	s.addNoopWebhook(s.eu)
	s.deploy(s.eu, []string{plainNamespace}, 0, thousand, baselineLabels)
	s.deploy(s.eu, []string{conditionsNamespace}, 0, thousand, baselineLabels)
	s.deployEverywhere([]string{group}, 0, thousand)

	// The second bare client has Baton's ServiceAccount, so the API server applies Baton's admission policy to it.
	clients := map[string]kubernetes.Interface{plainNamespace: s.bareClient(s.eu), conditionsNamespace: s.bareClientAs(s.eu, s.eu.BatonConfig)}
	bare := func(namespace string, what change, record string, replicas int) time.Duration {
		seen := s.expect(s.eu, namespace, what, thousand)
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}},"spec":{"replicas":%d}}`, workload.AnnotationParked, record, replicas)
		s.each(thousand, atOnce, func(i int) error {
			_, err := clients[namespace].AppsV1().Deployments(namespace).Patch(s.ctx, fmt.Sprint("service-", i), types.MergePatchType, patch, metav1.PatchOptions{})
			return err
		})
		return span(seen())
	}
	move := func(from *sandbox.Cluster, n int) (park, restore time.Duration) {
		to := s.other(from)
		s.awaitKnown(to, group, n)
		parks, restores := s.expect(from, group, parked, n), s.expect(to, group, restored, n)
		s.orderSwitch(group, to)
		return span(parks()), span(restores())
	}

	parks, restores := map[string][]time.Duration{}, map[string][]time.Duration{}
	for turn := range repeats(4) {
		for _, namespace := range []string{plainNamespace, conditionsNamespace} {
			parks[namespace] = append(parks[namespace], bare(namespace, parked, `"{\"version\":1,\"asked\":1,\"held\":0}"`, 0))
			restores[namespace] = append(restores[namespace], bare(namespace, restored, "null", 1))
		}
		park, restore := move(s.Clusters()[turn%2], thousand)
		parks[group], restores[group] = append(parks[group], park), append(restores[group], restore)
	}
	median := func(samples []time.Duration) float64 { return percentile(samples, 50).Seconds() }
	recordBoth(b, "Park 1,000 Deployments", "s", median(parks[group]), median(parks[plainNamespace]), median(parks[conditionsNamespace]), 1.3)
	recordBoth(b, "Restore 1,000 Deployments", "s", median(restores[group]), median(restores[plainNamespace]), median(restores[conditionsNamespace]), 1.3)
	if *many == 0 {
		return
	}

	s.deployEverywhere([]string{group}, thousand, *many)
	park, restore := move(s.eu, *many)
	times := 1.2 * float64(*many) / thousand
	record(b, within(fmt.Sprintf("Park %s, against 1,000", count(*many)), "s", park.Seconds(), median(parks[group]), times))
	record(b, within(fmt.Sprintf("Restore %s, against 1,000", count(*many)), "s", restore.Seconds(), median(restores[group]), times))
	record(b, atMost("Meanwhile: longest time between two renewals, rounded up", "s", renewals(b, s.replicas()...).Longest, 2*seat.Round.Seconds()))
}

func count(n int) string { return fmt.Sprintf("%d,%03d", n/thousand, n%thousand) }
