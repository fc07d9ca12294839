package health

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/policy"
)

// SetLook runs a group's checks at once, and has Health.Look say when all have
// answered. Until it is called with zero, each last run counts as well as the
// thresholds: one that did not pass makes the cluster unfit.
func (m *Monitor) SetLook(name string, number uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	g := m.groups[name]
	if g == nil {
		return
	}
	g.look, g.lookAt = number, time.Now()
	g.poke()
	if number == 0 {
		return
	}
	for _, c := range g.checks {
		select {
		case c.runner.hurry <- struct{}{}:
		default:
		}
	}
}

// look is what the last runs say, thresholds aside.
type look struct {
	number     uint64
	doubts     []string
	recovering bool
}

func (g *group) takeLook() (l look) {
	if g.look == 0 {
		return l
	}
	l.number = g.look
	failing := false
	for _, name := range slices.Sorted(maps.Keys(g.checks)) {
		c := g.checks[name]
		last := c.runner.latest
		if c.runner.startedAt.Before(g.lookAt) {
			l.number = 0
		}
		switch {
		case c.spec.OnFailure == v1alpha1.EffectIgnore:
		case c.tally.result == Pass && last.result != Pass:
			l.doubts = append(l.doubts, policy.Clip(fmt.Sprintf("the last run of check %s did not pass: %s", name, last.message)))
		case c.tally.result == Fail && last.result == Pass:
			l.recovering = true
		case c.tally.result == Fail:
			failing = true
		}
	}
	l.recovering = l.recovering && !failing
	return l
}
