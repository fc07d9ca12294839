package reconcile

import (
	"cmp"
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/baton-k8s/baton/pkg/webhook/guards"
	"github.com/baton-k8s/baton/pkg/workload"
)

// inventory is every workload that has a label, and what surrounds it.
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
	// template is nil for a kind that has none, and for a ReplicaSet or a Job that has an owner.
	template *guards.Template
	// templateHash spares decoding a template that has not changed.
	templateHash uint64
}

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
	if e := s.inventory.workloads[ref]; e != nil {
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

// HasMembers says whether a namespace has a workload or a pod of a group.
func (s *Sweeper) HasMembers(namespace, group string) bool {
	s.inventory.mu.RLock()
	defer s.inventory.mu.RUnlock()
	sp := s.inventory.spaces[namespace]
	return sp != nil && (sp.groups[group] > 0 || len(sp.podsIn[group]) > 0)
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
	if old != nil && (e == nil || e.Deleting && !old.Deleting || e.Group != old.Group) {
		v.rememberPods(old)
	}
	if e != nil {
		if v.enter(e); old == nil || old.Target != e.Target {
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
	sp := v.open(e.Ref.Namespace)
	sp.groups[e.Group]++
	if e.findsPodsByName() {
		sp.naming[e] = struct{}{}
	}
	if e.Target != (workload.Ref{}) {
		sp.targeting.add(e.Target, e)
	}
	if e.Owned() && !isChild(e.Kind) {
		sp.dependents.add(e.Owner, e)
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
	delete(sp.naming, e)
	sp.targeting.remove(e.Target, e)
	sp.dependents.remove(e.Owner, e)
	if sp.groups[e.Group]--; sp.groups[e.Group] == 0 {
		delete(sp.groups, e.Group)
	}
	v.closeIfUnused(e.Ref.Namespace)
}

var templateSeed = maphash.MakeSeed()

// read reduces a listed or watched object. It returns nil for one that has no label of Baton's.
func (v *inventory) read(k *workload.Kind, u *unstructured.Unstructured) *entry {
	e := &entry{Object: workload.Read(k, u)}
	if e.Source == workload.NoLabel {
		return nil
	}
	if text, _ := u.Object[templateField].(string); text != "" && (!e.Owned() || !isChild(k)) {
		e.templateHash = maphash.String(templateSeed, text)
		v.mu.RLock()
		old := v.workloads[e.Ref]
		v.mu.RUnlock()
		if old != nil && old.templateHash == e.templateHash {
			e.template = old.template
		} else {
			e.template = guards.ParseTemplate(text)
		}
	}
	return e
}

func (v *inventory) set(e *entry) { v.update(e.Ref, func(*entry) *entry { return e }) }

// drop takes a workload that was deleted or lost its label. Its pods stay members until the sweeper knows which.
func (v *inventory) drop(e *entry) { v.update(e.Ref, func(*entry) *entry { return nil }) }

func newer(a, b *workload.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return err == nil && order > 0
}

// wrote takes the result of a write. A feed that lags would otherwise show as
// parked what has just been restored, and the next Park would pass it over.
func (v *inventory) wrote(o *workload.Object) {
	v.update(o.Ref, func(old *entry) *entry {
		if old == nil || old.UID != o.UID || old.Group != o.Group || !newer(o, old.Object) {
			return old
		}
		return &entry{Object: o, template: old.template, templateHash: old.templateHash}
	})
}

// forget drops every workload of a kind that is no longer watched.
func (v *inventory) forget(k *workload.Kind) {
	v.mu.RLock()
	entries := slices.Collect(maps.Values(v.workloads))
	v.mu.RUnlock()
	for _, e := range entries {
		if e.Kind == k {
			v.drop(e)
		}
	}
}

// groups names those that have workloads or pods here.
func (v *inventory) groups() []string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	groups := slices.Collect(maps.Keys(v.byGroup))
	for _, sp := range v.spaces {
		groups = slices.AppendSeq(groups, maps.Keys(sp.podsIn))
	}
	return groups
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
		if !e.Owned() && !e.Deleting && e.Source != workload.MemberLabel {
			return e.Object
		}
	}
	return nil
}
