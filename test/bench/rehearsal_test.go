package bench

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// rehearse is for addGroups.
const rehearse = "rehearse: true"

// BenchmarkRehearsal takes what the hourly rehearsals of 1,000 workloads cost the standby's webhook processes.
// Those run in batches, so it times one batch of them all, which begins when the groups turn rehearsals on.
func BenchmarkRehearsal(b *testing.B) {
	const rest, shortestInterval = 20 * time.Second, 50 * time.Minute
	s := newFleet(b)
	groups := numbered("team", 100)
	s.addGroups(groups)
	s.deployEverywhere(groups, 0, thousand)
	s.awaitAllKnown(groups, thousand)

	cpu := func() (seconds float64) {
		for _, r := range s.us.Replicas() {
			seconds += s.cpuSeconds(r.Webhook)
		}
		return seconds
	}
	start, before := time.Now(), cpu()
	s.addGroups(groups, rehearse)
	s.awaitRehearsed(groups...)
	busy, took := cpu()-before, time.Since(start)
	before = cpu()
	time.Sleep(rest)
	busy -= (cpu() - before) * took.Seconds() / rest.Seconds()
	record(b, figure{What: "Rehearsing 1,000 workloads once", Unit: "s", Value: took.Seconds()})
	record(b, atMost("Rehearsing 1,000 workloads hourly: CPU, less that at rest", "% of a core", 100*busy/shortestInterval.Seconds(), 1))
}

func (s fleet) awaitRehearsed(groups ...string) {
	s.b.Helper()
	for _, group := range groups {
		s.awaitStatus(s.us, group, "rehearsed", func(status v1alpha1.FailoverGroupStatus) bool {
			return meta.IsStatusConditionTrue(status.Conditions, "StandbyReady")
		})
	}
}
