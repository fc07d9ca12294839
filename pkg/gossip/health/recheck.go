package health

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/policy"
)

// SetRecheck starts a recheck: it runs a group's checks at once, and the reported health carries id when all
// have answered. Until it is called with zero, the latest run of each check counts regardless of thresholds,
// so a run that did not pass makes the cluster unfit.
func (m *Monitor) SetRecheck(name string, id uint64) {
	m.edit(name, func(g *group) bool {
		if g.recheckID, g.recheckAt = id, time.Now(); id != 0 {
			for _, c := range g.checks {
				m.dueRunners.Add(c.runner)
			}
		}
		return true
	})
}

// recheckResult is what the latest run of each check shows, regardless of thresholds.
type recheckResult struct {
	// id is zero until every check has run since the recheck was requested.
	id uint64
	// unfit has a message for each passing check whose latest run did not pass.
	unfit []string
	// recovering is true if some checks have failed, and the latest run of each of them passed.
	recovering bool
}

func (g *group) recheckResult() (result recheckResult) {
	if g.recheckID == 0 {
		return result
	}
	result.id = g.recheckID
	failing := false
	for _, name := range slices.Sorted(maps.Keys(g.checks)) {
		c := g.checks[name]
		last := c.runner.latest
		if c.runner.startedAt.Before(g.recheckAt) {
			result.id = 0
		}
		switch {
		case c.spec.OnFailure == v1alpha1.EffectIgnore:
		case c.debouncer.result == Pass && last.result != Pass:
			result.unfit = append(result.unfit, policy.Clip(fmt.Sprintf("the last run of check %s did not pass: %s", name, last.message)))
		case c.debouncer.result == Fail && last.result == Pass:
			result.recovering = true
		case c.debouncer.result == Fail:
			failing = true
		}
	}
	result.recovering = result.recovering && !failing
	return result
}
