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
// What is forgotten comes back when it changes, or when its workload joins.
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
		sp.forgotten.add(ref, sp.children[ref].owner)
		remove()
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

// recallFor reads the namespace again if it may have forgotten what belongs to a workload that has just joined.
// Most that join are new, and own nothing yet. It needs the inventory's mu.
func (sp *space) recallFor(e *entry) {
	owners := []workload.Ref{e.Ref}
	if e.Target != (workload.Ref{}) {
		owners = append(owners, e.Target)
	}
	for _, root := range slices.Clone(owners) {
		owners = slices.AppendSeq(owners, maps.Keys(sp.childrenOf[root]))
	}
	if slices.ContainsFunc(owners, sp.forgotten.mayHave) || e.Kind.PodLabel != "" && sp.forgotten != nil {
		sp.recall()
	}
}

// takeChild sets a child, and recalls its pods if a workload has adopted it. It needs mu.
func (v *inventory) takeChild(sp *space, c child) {
	old, known := sp.children[c.ref]
	if sp.setChild(c); (!known || old.owner != c.owner) && sp.forgotten.mayHave(c.ref) && len(v.answering(sp, c.ref, nil)) > 0 {
		sp.recall()
	}
}

func (sp *space) recall() {
	sp.forgotten = nil
	for _, f := range sp.lineage {
		f.relist()
	}
}

// shrink gives back the room of what was removed, which a map never does.
func (f *family) shrink() {
	f.pods, f.children, f.podsOf, f.childrenOf = shrunk(f.pods), shrunk(f.children), shrunk(f.podsOf), shrunk(f.childrenOf)
}

func shrunk[K comparable, V any](m map[K]V) map[K]V { return maps.Collect(maps.All(m)) }
