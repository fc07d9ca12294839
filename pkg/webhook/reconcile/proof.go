package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// overdueAfter is how far past its grace a pod must be to count as stuck on a dead node.
	overdueAfter = 30 * time.Second
	// A CronJob does not show whether its controller has seen it suspended. If a
	// slot lies within slotLookback before the park or slotSettle after it, the
	// proof waits slotSettle for a Job that may be on its way.
	slotLookback = time.Minute
	slotSettle   = 2 * time.Second

	proofKey = "proof"
)

var errUnproven = errors.New("the API server does not agree with the cache yet")

// outcome is how far a group's exclusive workloads have stopped. Each implies those before it.
type outcome int

const (
	running outcome = iota
	overdue
	stopped
)

// unsettled says why m may still start pods, or is empty.
func (m member) unsettled() string {
	switch {
	case !m.synced:
		return "the pods of " + m.Key + " have not been read yet"
	case m.held && !m.covered:
		return "Baton cannot yet block new pods of " + m.Key
	case m.held:
		return ""
	case !m.Stopped() && !m.Finished:
		return m.Key + " is not parked yet"
	case m.abandoned && len(m.pods) == 0:
		return ""
	}
	return m.lag()
}

// lag says which controller has yet to act on m's park, or is empty.
func (m member) lag() string {
	if !m.Observed {
		return "the controller of " + m.Key + " has not stopped it yet"
	}
	if i := slices.IndexFunc(m.children, func(c child) bool { return !c.quiet }); i >= 0 {
		return m.children[i].ref.String() + " has not stopped yet"
	}
	return ""
}

// survey judges exclusive workloads, from the cache or from the API server alike.
// If time alone would change the outcome, next says when.
func survey(members []member, now time.Time) (o outcome, waiting string, next time.Time) {
	o = stopped
	for _, m := range members {
		if why := m.unsettled(); why != "" {
			return running, why, time.Time{}
		}
	}
	for _, m := range members {
		for _, pod := range m.pods {
			if waiting == "" {
				o, waiting = overdue, fmt.Sprintf("pod %s of %s has not exited yet", pod.name, m.Key)
			}
			if !pod.terminating() {
				return running, waiting, time.Time{}
			}
			if at := pod.deadline.Add(overdueAfter); now.Before(at) && at.After(next) {
				o, next = running, at
			}
		}
	}
	return o, waiting, next
}

// prove returns what is proven under the current verdict, and what keeps it
// short of stopped. It reads from the API server only when the cache already
// looks better than what is proven.
func (p *pass) prove() (outcome, string) {
	if p.stance.Draining {
		return running, p.job + " is still running"
	}
	stance := p.stance
	cached := slices.DeleteFunc(slices.Clone(p.members), func(m member) bool { return !stance.Exclusive(m.Object) })
	if p.round.responsible && slices.ContainsFunc(cached, func(m member) bool { return m.held && !m.covered }) {
		p.recheck(patrolGap)
	}

	seen, waiting, next := survey(cached, p.now)
	p.until(next)
	round := p.round
	if slices.ContainsFunc(cached, func(m member) bool { return m.Kind.Schedule != nil && !m.held && !m.Stopped() }) {
		round.parked = time.Time{}
	} else if round.parked.IsZero() {
		round.parked = p.now
	}
	if seen <= round.proven || !round.responsible {
		return min(seen, round.proven), waiting
	}

	settled := round.parked.Add(slotSettle)
	for _, m := range cached {
		if m.Due(round.parked.Add(-slotLookback), settled) && p.until(settled) {
			return round.proven, m.Key + " may be about to start a Job"
		}
		for _, c := range m.children {
			if c.State == workload.SlotPending && p.until(c.StoppedAt.Add(slotSettle)) {
				return round.proven, c.ref.String() + " has not stopped yet"
			}
		}
	}
	if !p.stragglers() {
		s, l, group := p.s, p.loop, p.name
		p.start(task{
			key: proofKey, allowance: s.proofs,
			do:   func(ctx context.Context) error { return s.confirm(ctx, group, cached, stance.Exclusive, seen) },
			done: func() { round.proven, l.provenDrain = max(round.proven, seen), stance.Verdict.DrainUntil },
		})
	}
	if f := p.failures[proofKey]; f != nil && waiting == "" && !errors.Is(f.err, errUnproven) {
		waiting = "the API server cannot be read: " + f.err.Error()
	}
	return round.proven, waiting
}

// stragglers says that a task of an earlier round, such as a restore, has yet to end.
func (p *pass) stragglers() bool {
	for _, r := range p.busy {
		if r != p.round {
			return true
		}
	}
	return false
}
