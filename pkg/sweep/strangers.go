package sweep

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/workload"
)

// probation is the least time for which a pod, a ReplicaSet or a Job is kept
// though no labelled workload answers for it, as its owner's feed may be behind.
const probation = 10 * time.Second

// forgetStrangers keeps memory from growing with what else is in the namespaces.
// No selector could leave those out, as only their owners have Baton's label.
// What is forgotten comes back when it changes, or when a workload joins.
func (v *inventory) forgetStrangers(ctx context.Context) {
	for bell(nil).wait(ctx, probation) {
		v.mu.RLock()
		spaces := slices.Collect(maps.Values(v.spaces))
		v.mu.RUnlock()
		for _, sp := range spaces {
			forgot := false
			for _, f := range sp.lineage { // Pods come first, as they are traced through the rest.
				forgot = f.prune() || forgot
			}
			if forgot {
				v.mu.Lock()
				sp.shrink()
				v.mu.Unlock()
			}
		}
	}
}

// stranger says that no workload answers for something, given it or its owner.
// If so, and it is to be forgotten, it is removed before any workload can join.
func (v *inventory) stranger(sp *space, ref workload.Ref, labels map[string]string, forget bool, remove func()) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.answering(sp, ref, labels)) > 0 {
		return false
	}
	if forget {
		remove()
		sp.partial = true
	}
	return true
}

// answering names the groups that ref's pods may belong to. It needs mu.
func (v *inventory) answering(sp *space, ref workload.Ref, labels map[string]string) (groups []string) {
	line := [2]workload.Ref{ref, sp.children[ref].owner}
	for _, ref := range line {
		if e := v.workloads[ref]; e != nil {
			groups = append(groups, e.Group)
		}
	}
	for e := range sp.indirect {
		if e.claims(labels, line[:]...) {
			groups = append(groups, e.Group)
		}
	}
	return groups
}

// recall reads the namespace again if it has forgotten anything, which may belong to a workload that has just joined.
// It needs the inventory's mu.
func (sp *space) recall() {
	if sp.partial {
		sp.partial = false
		for _, f := range sp.lineage {
			f.relist()
		}
	}
}

// shrink gives back the room of what was removed, which a map never does.
func (f *family) shrink() {
	f.pods, f.children, f.podsOf, f.childrenOf = shrunk(f.pods), shrunk(f.children), shrunk(f.podsOf), shrunk(f.childrenOf)
}

func shrunk[K comparable, V any](m map[K]V) map[K]V { return maps.Collect(maps.All(m)) }
