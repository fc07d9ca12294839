package handover

import (
	"iter"
	"slices"

	"github.com/baton-k8s/baton/pkg/contract"
)

// Every cluster has every group, but in a large fleet most can run only a few.
// Of the others it listens, and says nothing.

// TakesPart says whether the other clusters need this one's gossip: it may run the
// group, has run it, has workloads in it, or differs from them about its spec.
func (g *Group) TakesPart() bool {
	if g.Holds() || g.forced() || g.memory.Move.Term > 0 || g.memory.Handover.Since != 0 {
		return true
	}
	return !g.spec.OverLimit && (g.spec.lists(g.self) || len(g.report.Workloads) > 0 ||
		slices.ContainsFunc(g.peers, func(p *peer) bool { return p.live() && p.Digest != g.spec.Digest }))
}

// Idle says that nothing here depends on the group, so that time alone need not step it promptly.
func (g *Group) Idle() bool {
	return !g.deleted && !g.spec.NoFleet && g.report.Group != "" && len(g.report.Workloads) == 0 && g.verdict.Lease == nil && !g.TakesPart()
}

// Partners yields the clusters that may act on this one's gossip, some more than once.
func (g *Group) Partners() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, c := range g.spec.Clusters {
			if !yield(c.Name) {
				return
			}
		}
		for _, p := range g.peers {
			if !yield(p.name) {
				return
			}
		}
	}
}

// peer is another cluster's part in the group.
type peer struct {
	name string
	State
	// present says that its gossip has the group. State outlives that.
	present, alive bool
	// reportedTo numbers the latest move before which Workloads has all that it did.
	reportedTo uint64
	// running counts those of Workloads that run, and scheduled has those with a LastSlot.
	running   int
	scheduled []contract.Workload
}

func (p *peer) live() bool { return p != nil && p.alive && p.present }

func (p *peer) setWorkloads(workloads []contract.Workload) {
	if identical(p.Workloads, workloads) {
		return
	}
	p.Workloads, p.running = workloads, countRunning(workloads)
	if !slices.ContainsFunc(workloads, func(w contract.Workload) bool { return w.LastSlot.IsZero() }) {
		p.scheduled = workloads
		return
	}
	var scheduled []contract.Workload
	for _, w := range workloads {
		if !w.LastSlot.IsZero() {
			scheduled = append(scheduled, w)
		}
	}
	p.scheduled = keep(p.scheduled, scheduled)
}

func countRunning(workloads []contract.Workload) (count int) {
	for i := range workloads {
		if workloads[i].Running {
			count++
		}
	}
	return count
}
