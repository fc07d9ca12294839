package bench

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// rehearse is for addGroups.
const rehearse = "rehearse: true"

// BenchmarkRehearsal takes what the hourly rehearsals of 1,000 workloads cost the standby's webhook processes. They are
// spread out, so each pays for its own passes over all workloads. It times single ones, which dry runs of a switch ask for.
func BenchmarkRehearsal(b *testing.B) {
	const single, meanInterval = "single", time.Hour * 7 / 8
	s := newFleet(b)
	groups := numbered("team", 100)
	s.addGroups(append(groups, single), rehearse)
	s.deployEverywhere(groups, 0, thousand)
	s.deployEverywhere([]string{single}, 0, 1)
	s.awaitAllKnown(groups, thousand)
	s.awaitRehearsed(append(groups, single)...)

	cpu := func() (seconds float64) {
		for _, r := range s.us.Replicas() {
			seconds += s.cpuSeconds(r.Webhook)
		}
		return seconds
	}
	count, start, before := repeats(50), time.Now(), cpu()
	for i := range count {
		name := fmt.Sprint("dry-run-", i)
		s.must(s.us.ApplyYAML(s.ctx, "{apiVersion: baton.dev/v1alpha1, kind: FailoverOrder, metadata: {name: "+name+"}, spec: {action: Switch, group: single, cluster: us, dryRun: true}}"))
		s.await(name, func() error {
			var order v1alpha1.FailoverOrder
			if err := s.us.Client.Get(s.ctx, client.ObjectKey{Name: name}, &order); err != nil || order.Status.Phase == v1alpha1.OrderDone {
				return err
			}
			return fmt.Errorf("it is %+v", order.Status)
		})
	}
	busy, took := cpu()-before, time.Since(start)
	before = cpu()
	time.Sleep(took)
	each := (busy - (cpu() - before)) / float64(count)
	record(b, figure{What: "One rehearsal among 1,000 workloads: CPU, less that at rest", Unit: "ms", Value: 1000 * each})
	record(b, atMost("Rehearsing 1,000 workloads hourly: CPU", "% of a core", 100*each*thousand/meanInterval.Seconds(), 1))
}

func (s fleet) awaitRehearsed(groups ...string) {
	s.b.Helper()
	for _, group := range groups {
		s.awaitStatus(s.us, group, "rehearsed", func(status v1alpha1.FailoverGroupStatus) bool {
			return meta.IsStatusConditionTrue(status.Conditions, "StandbyReady")
		})
	}
}
