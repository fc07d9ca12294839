package simulation

import (
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/guard"
	"github.com/baton-k8s/baton/pkg/guard/server"
)

// guardModel is the app's guard: the production core, which hears each permit of
// either replica. So that it hides no fault of the enforcers, it acts only while
// none of them can reconcile.
type guardModel struct {
	site  *site
	clock driftingClock
	state guard.State
	// injected says that the pods have one. Those that ran before Baton came do not, until its first lease.
	injected, holding, down bool
	// forcedUntil is when the last lease that rests on a Force order ends.
	forcedUntil time.Duration
	lapse       timer
}

func (g *guardModel) allows() bool { return g.state.Allows(g.clock.at(g.site.w.now)) }

// leased says that it runs on a lease that the voters gave.
func (g *guardModel) leased() bool {
	return g.injected && g.allows() && !g.state.Disarmed
}

func (g *guardModel) hear(r *replica, p contract.Permit) {
	s := g.site
	if s.witness {
		return
	}
	answer := server.AnswerAt(p, r.now())
	if g.state.ApplyAnswer(g.clock.at(s.w.now), answer); !g.allows() {
		return
	}
	until := g.clock.when(g.state.Lease.RunUntil)
	if g.injected = true; answer.Run > 0 && p.Claim.Holder == "" {
		g.forcedUntil, s.unleased = until, true
	}
	if until > s.w.now {
		g.lapse.set(until)
	}
	g.resume()
}

func (g *guardModel) resume() {
	if s := g.site; g.holding && !g.down {
		g.holding = false
		// A Force order asserted that this cluster was stopped for good.
		s.unleased = s.unleased || g.state.Disarmed && s.w.check.forced
		if s.app.on {
			s.restore(s.app)
		}
		s.startJobs()
	}
}

// reboot ends the lease, and a disarmed guard stays so.
func (g *guardModel) reboot() {
	g.state.Lease, g.injected, g.holding, g.down = contract.Lease{}, true, true, true
}

func (g *guardModel) act(swept bool) {
	s := g.site
	if g.allows() {
		g.resume()
		return
	}
	if !g.injected || swept && !g.holding || s.stopped() {
		return
	}
	if !g.holding {
		s.w.logf(s.name, "its guard acts")
		s.w.check.parked(s, s.app)
	}
	g.holding = true
	stopping := g.state
	stopping.Started = true
	for now := g.clock.at(s.w.now); !stopping.Stopping(); {
		now = stopping.Step(now, s.grace).Next
	}
	s.terminate(s.app, g.clock.when(stopping.KillAt))
}
