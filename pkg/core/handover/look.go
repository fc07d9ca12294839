package handover

import (
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

// Clusters run their checks at different moments. When a dependency that they
// share fails, or recovers, one notices first, and for a while the standby looks
// better than the active. So before ill health moves a group, each side runs its
// checks once more.

// lookTimeout bounds the holder's wait: a probe that hangs is not a recovery.
const lookTimeout = time.Second

type secondLook struct {
	// lookNumber is the look in hand, or zero, and looks counts them all.
	lookNumber, looks uint64
	lookSince         clock.Time
	lookWanted        bool
}

// Look numbers the second look that the checks should take, or is zero if none is wanted.
func (g *Group) Look() uint64 { return g.lookNumber }

// looked asks for a second look, and says whether it has been taken.
func (g *Group) looked() bool {
	if g.lookWanted = true; g.lookNumber == 0 {
		g.looks++
		g.lookNumber, g.lookSince = g.looks, g.env.Now
	}
	return g.health == nil || len(g.health.Checks) == 0 || g.health.Look == g.lookNumber
}

// endLook forgets a look that this step did not ask for.
func (g *Group) endLook() {
	if !g.lookWanted {
		g.lookNumber = 0
	}
	g.lookWanted = false
}

// sureOfOwnHealth says whether a standby's health is newer than the news that an active is unhealthy.
func (g *Group) sureOfOwnHealth() bool {
	ill := slices.ContainsFunc(g.places, func(p place) bool { return p.filled() && len(g.cluster(p.holder).Unhealthy) > 0 })
	return !ill || g.looked()
}

// stillUnhealthy says whether a holder's ill health is newer than the news that a standby is fit.
func (g *Group) stillUnhealthy() bool {
	if g.looked() {
		return g.health == nil || !g.health.Recovering
	}
	return g.env.Now.Sub(g.lookSince) >= lookTimeout
}
