package reconcile

import (
	"cmp"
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

// stranger says that no group answers for a child, or for the named pod of an owner.
// If so, and it is to be forgotten, it is removed before any workload can join.
func (v *inventory) stranger(sp *space, ref workload.Ref, podName string, forget bool, remove func()) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	p := cmp.Or(sp.pods[podName], &pod{})
	if p.group() != "" || v.answerer(sp, ref, p.labels) != nil || podName == "" && sp.hasLabelledPods(ref) {
		return false
	}
	if forget {
		sp.forgotten.add(ref, sp.children[ref].owner)
		remove()
	}
	return true
}

func (f *family) hasLabelledPods(owner workload.Ref) bool {
	for name := range f.podsOf[owner] {
		if f.pods[name].group() != "" {
			return true
		}
	}
	return false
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
	if slices.ContainsFunc(owners, sp.forgotten.mayHave) || e.findsPodsByName() && sp.forgotten != nil {
		sp.recall()
	}
}

// takeChild sets a child, and recalls its pods if a workload has adopted it. It needs mu.
func (v *inventory) takeChild(sp *space, c child) {
	old, known := sp.children[c.ref]
	if sp.setChild(c); (!known || old.owner != c.owner) && sp.forgotten.mayHave(c.ref) && v.answerer(sp, c.ref, nil) != nil {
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
