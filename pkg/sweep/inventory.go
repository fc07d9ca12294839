package sweep

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/baton-k8s/baton/pkg/workload"
)

// inventory is every labelled workload, and what surrounds it.
type inventory struct {
	s   *Sweeper
	ctx context.Context // bounds the namespaces' feeds

	mu        sync.RWMutex // guards the rest, and all that a space holds
	workloads map[workload.Ref]*entry
	// byGroup is sorted by key.
	byGroup map[string][]*entry
	spaces  map[string]*space
}

type entry struct {
	*workload.Object
	// left is when its feed dropped it, or zero. It is kept until its pods are gone.
	left time.Time
	// deleted says that it is known to be deleted: a feed also drops what lost its label.
	deleted bool
}

// A member is a workload as one pass sees it.
type member struct {
	entry
	// root is the object whose pods count as the workload's.
	root       workload.Ref
	children   []child
	pods       []*pod
	autoscaler *workload.Bounds
	// synced says that its namespace has been read.
	synced bool
	// stray says that it has an owner, which has not joined a group.
	stray bool
	// stalled says that its controller has ignored the park for the stop timeout,
	// and abandoned that it has had no pods for as long.
	stalled, abandoned bool
}

func (e entry) gone() bool { return !e.left.IsZero() }

func compareRefs(a, b workload.Ref) int {
	return cmp.Or(strings.Compare(a.Kind, b.Kind), strings.Compare(a.Name, b.Name))
}

func newInventory(s *Sweeper) *inventory {
	return &inventory{s: s, workloads: map[workload.Ref]*entry{}, byGroup: map[string][]*entry{}, spaces: map[string]*space{}}
}

// Workload returns a labelled workload from the cache, or nil.
func (s *Sweeper) Workload(ref workload.Ref) *workload.Object {
	s.inventory.mu.RLock()
	defer s.inventory.mu.RUnlock()
	if e := s.inventory.workloads[ref]; e != nil && !e.gone() {
		return e.Object
	}
	return nil
}

// Labelled counts the workloads.
func (s *Sweeper) Labelled() int {
	s.inventory.mu.RLock()
	defer s.inventory.mu.RUnlock()
	return len(s.inventory.workloads)
}

// Autoscaler returns the bounds of the HPA that targets a workload, or nil.
func (s *Sweeper) Autoscaler(ref workload.Ref) *workload.Bounds {
	s.inventory.mu.RLock()
	defer s.inventory.mu.RUnlock()
	return s.inventory.spaces[ref.Namespace].bounds(ref)
}

// update changes one workload's entry; change returns nil to forget it.
func (v *inventory) update(ref workload.Ref, change func(old *entry) *entry) {
	if ref.Namespace == v.s.cfg.Namespace {
		return
	}
	v.mu.Lock()
	old := v.workloads[ref]
	e := change(old)
	if e == old {
		v.mu.Unlock()
		return
	}
	var groups []string
	if e != nil {
		if v.enter(e); old == nil || old.gone() || old.Target != e.Target {
			v.spaces[ref.Namespace].recallFor(e)
			v.s.unmanaged.Clear()
		}
		groups = append(groups, e.Group)
	}
	if old != nil {
		v.leave(old)
		groups = append(groups, old.Group)
	}
	v.mu.Unlock()
	v.s.wake(groups...)
	v.s.warden.alarm.ring()
}

// place finds e's key in its group.
func (v *inventory) place(e *entry) (index int, found bool) {
	return slices.BinarySearchFunc(v.byGroup[e.Group], e.Key, func(other *entry, key string) int { return strings.Compare(other.Key, key) })
}

func (v *inventory) enter(e *entry) {
	v.workloads[e.Ref] = e
	if i, found := v.place(e); found {
		v.byGroup[e.Group][i] = e
	} else {
		v.byGroup[e.Group] = slices.Insert(v.byGroup[e.Group], i, e)
	}
	if v.spaces[e.Ref.Namespace] == nil {
		v.spaces[e.Ref.Namespace] = v.open(e.Ref.Namespace)
		v.s.hooks.changed.ring()
		v.s.reach.doubt.ring()
	}
	sp := v.spaces[e.Ref.Namespace]
	if sp.groups[e.Group]++; e.Kind.PodLabel != "" || e.Target != (workload.Ref{}) {
		sp.indirect[e] = struct{}{}
	}
}

// leave undoes enter, and spares whatever has replaced e.
func (v *inventory) leave(e *entry) {
	if v.workloads[e.Ref] == e {
		delete(v.workloads, e.Ref)
	}
	if i, found := v.place(e); found && v.byGroup[e.Group][i] == e {
		if v.byGroup[e.Group] = slices.Delete(v.byGroup[e.Group], i, i+1); len(v.byGroup[e.Group]) == 0 {
			delete(v.byGroup, e.Group)
		}
	}
	sp := v.spaces[e.Ref.Namespace]
	delete(sp.indirect, e)
	if sp.groups[e.Group]--; sp.groups[e.Group] == 0 {
		delete(sp.groups, e.Group)
	}
	if len(sp.groups) == 0 {
		sp.cancel()
		delete(v.spaces, e.Ref.Namespace)
		v.s.hooks.changed.ring()
	}
}

func (v *inventory) set(o *workload.Object) {
	v.update(o.Ref, func(*entry) *entry { return &entry{Object: o} })
}

// drop takes a workload that its feed no longer has. Another label's feed may have it now.
func (v *inventory) drop(o *workload.Object) {
	v.update(o.Ref, func(old *entry) *entry {
		switch {
		case old == nil || isLegacy(old.Object) != isLegacy(o):
			return old
		case old.Owned():
			return nil
		}
		return &entry{Object: old.Object, left: time.Now()}
	})
}

func isLegacy(o *workload.Object) bool {
	_, labelled := o.Labels[workload.LabelGroup]
	return !labelled
}

func newer(a, b *workload.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order > 0
}

// wrote takes the result of a write. A feed that lags would otherwise show as
// parked what has just been restored, and the next Park would pass it over.
func (v *inventory) wrote(o *workload.Object) {
	v.update(o.Ref, func(old *entry) *entry {
		if old == nil || old.gone() || old.UID != o.UID || old.Group != o.Group || !newer(o, old.Object) {
			return old
		}
		return &entry{Object: o}
	})
}

// bury replaces the entry of a workload that is gone, unless it has come back.
func (v *inventory) bury(e entry, with *entry) {
	v.update(e.Ref, func(old *entry) *entry {
		if old == nil || !old.left.Equal(e.left) {
			return old
		}
		return with
	})
}

// forget drops every workload of a kind that is no longer watched.
func (v *inventory) forget(k *workload.Kind) {
	v.mu.RLock()
	entries := slices.Collect(maps.Values(v.workloads))
	v.mu.RUnlock()
	for _, e := range entries {
		if e.Kind == k {
			v.update(e.Ref, func(*entry) *entry { return nil })
		}
	}
}

// members returns a group's workloads, sorted by key. Only those that are gone
// come with their pods, unless withPods is set.
func (v *inventory) members(group string, withPods bool) []member {
	v.mu.RLock()
	defer v.mu.RUnlock()
	members := make([]member, len(v.byGroup[group]))
	for i, e := range v.byGroup[group] {
		sp, m := v.spaces[e.Ref.Namespace], &members[i]
		*m = member{entry: *e, root: v.root(*e), autoscaler: sp.bounds(e.Ref), synced: sp.synced()}
		m.stray = e.Owned() && v.workloads[e.Owner] == nil
		trace := !e.Owned() && (withPods || e.gone())
		if trace || e.Kind.Schedule != nil {
			m.children = sp.under(m.root)
		}
		if trace {
			sp.fill(m)
		}
	}
	return members
}

// root gives an autoscaler its target's pods, unless the target answers for them itself.
func (v *inventory) root(e entry) workload.Ref {
	if e.Target != (workload.Ref{}) && !e.gone() && v.workloads[e.Target] == nil {
		return e.Target
	}
	return e.Ref
}

func (v *inventory) groups() []string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.Collect(maps.Keys(v.byGroup))
}

func (v *inventory) namespaces() []string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.Sorted(maps.Keys(v.spaces))
}

func (v *inventory) synced() bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, sp := range v.spaces {
		if !sp.synced() {
			return false
		}
	}
	return true
}

// sample returns any workload whose writes go through admission, or nil.
func (v *inventory) sample() *workload.Object {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, e := range v.workloads {
		if !e.gone() && !e.Owned() && !e.Deleting {
			return e.Object
		}
	}
	return nil
}
