package bench

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// rehearse is for addGroups.
const rehearse = "rehearse: true"

// measureRehearsals takes what the hourly rehearsals of the groups' 1,000 workloads cost the standby's webhook processes.
// Those run in batches, so it turns rehearsals on and times the one batch that follows.
func (s fleet) measureRehearsals(groups []string) {
	const rest, shortestInterval = 20 * time.Second, 50 * time.Minute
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
	record(s.b, figure{What: "Rehearsing 1,000 workloads once", Unit: "s", Value: took.Seconds()})
	record(s.b, atMost("Rehearsing 1,000 workloads hourly: CPU, less that at rest", "% of a core", 100*busy/shortestInterval.Seconds(), 1))
}

func (s fleet) awaitRehearsed(groups ...string) {
	s.b.Helper()
	for _, group := range groups {
		s.awaitStatus(s.us, group, "rehearsed", func(status v1alpha1.FailoverGroupStatus) bool {
			return meta.IsStatusConditionTrue(status.Conditions, "StandbyReady")
		})
	}
}
