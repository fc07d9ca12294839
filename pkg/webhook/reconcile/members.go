package reconcile

import (
	"slices"
	"strings"

	"github.com/baton-k8s/baton/pkg/workload"
)

// A member is a workload as one pass sees it. A loose member stands for pods that have no workload in the group.
type member struct {
	entry
	// root is the object whose pods count as the workload's, and dependents are the members that it owns.
	root       workload.Ref
	dependents []workload.Ref
	children   []child
	// pods run or may start at any moment, and gated wait behind the scheduling gate. Both are sorted.
	pods, gated []*pod
	autoscaler  *workload.Bounds
	// synced says that its namespace has been read.
	synced bool

	// origin, for a loose member, is the workload that its pods last had, or nil.
	origin *workload.Origin
	// originKnown says that the group has a workload of that name, which owns the pods at some remove or has yet to adopt them.
	originKnown bool
	// relabelled says that this workload is in another group now, which stops or takes over its pods.
	relabelled bool

	// held says that it is not parked and cannot be, so that Baton deletes its pods and gates their replacements.
	// covered says that admission would refuse those replacements even if it could not be reached.
	held, covered bool
	// stalled says that its controller has ignored the park for the stop timeout,
	// and abandoned that it has had no pods for as long.
	stalled, abandoned bool
}

func (m member) loose() bool { return m.Source == workload.PodLabel }

func (m member) allPods() []*pod { return slices.Concat(m.pods, m.gated) }

// setPods sorts pods into m's two lists.
func setPods(m *member, pods []*pod) {
	slices.SortFunc(pods, func(a, b *pod) int { return strings.Compare(a.name, b.name) })
	m.pods, m.gated = nil, nil
	for _, p := range slices.Compact(pods) {
		if p.gated {
			m.gated = append(m.gated, p)
		} else {
			m.pods = append(m.pods, p)
		}
	}
}

// isChild says that objects of a kind may stand between a workload and its pods.
func isChild(k *workload.Kind) bool { return !k.Custom && (k.Kind == "ReplicaSet" || k.Kind == "Job") }

// members returns a group's members, sorted by key. Unless withPods is set, a workload
// comes without its pods if it can be parked and no pod in its namespace is gated.
func (v *inventory) members(group string, withPods bool) []member {
	v.mu.RLock()
	defer v.mu.RUnlock()
	members := make([]member, 0, len(v.byGroup[group]))
	for _, e := range v.byGroup[group] {
		if v.top(e) == e {
			members = append(members, v.member(e, withPods))
		}
	}
	workloads := len(members)
	for namespace, sp := range v.spaces {
		members = append(members, v.looseMembers(namespace, sp, group)...)
	}
	if len(members) > workloads {
		slices.SortStableFunc(members, func(a, b member) int { return strings.Compare(a.Key, b.Key) })
	}
	return members
}

func (v *inventory) member(e *entry, withPods bool) member {
	sp := v.spaces[e.Ref.Namespace]
	m := member{entry: *e, root: e.Ref, autoscaler: sp.bounds(e.Ref), synced: sp.synced()}
	// An autoscaler has its target's pods, unless the target answers for them itself.
	if e.Target != (workload.Ref{}) && v.workloads[e.Target] == nil {
		m.root = e.Target
	}
	for owner, i := e.Ref, 0; ; owner, i = m.dependents[i], i+1 {
		for dependent := range sp.dependents[owner] {
			if dependent != e {
				m.dependents = append(m.dependents, dependent.Ref)
			}
		}
		if i == len(m.dependents) {
			break
		}
	}
	if withPods || !e.Parkable() || sp.gated > 0 {
		sp.fill(&m)
	} else if e.Kind.Schedule != nil {
		if m.children = sp.under(m.root); slices.ContainsFunc(m.children, func(c child) bool { return c.State == workload.SlotPending }) {
			sp.fill(&m) // Only its pods show whether a Job that is not ready has started.
		}
	}
	return m
}

func (v *inventory) looseMembers(namespace string, sp *space, group string) []member {
	var loose []*pod
	relabelled := map[*pod]bool{}
	for name := range sp.podsIn[group] {
		p := sp.pods[name]
		switch e := v.answerer(sp, p.owner, p.labels); {
		case e != nil && (e.Group == group || p.memberOf == ""):
		case e != nil && e.Group != "":
			relabelled[p] = true
			fallthrough
		default:
			loose = append(loose, p)
		}
	}
	if len(loose) == 0 {
		return nil
	}
	slices.SortFunc(loose, func(a, b *pod) int { return strings.Compare(a.name, b.name) })
	// Pods of one owner are one member only if the user has given them the same settings.
	type likeness struct {
		key      string
		kind     *workload.Kind
		settings workload.Settings
	}
	var members []member
	places := map[likeness]int{}
	for _, p := range loose {
		m := p.looseMember(namespace)
		if m.Group != group {
			continue // It is a release's hook.
		}
		like := likeness{m.Key, m.Kind, m.Settings}
		if _, known := places[like]; !known {
			_, m.originKnown = v.place(&m.entry)
			places[like], members = len(members), append(members, m)
		}
		same := &members[places[like]]
		same.synced, same.relabelled = sp.synced(), same.relabelled || relabelled[p]
		if p.gated {
			same.gated = append(same.gated, p)
		} else {
			same.pods = append(same.pods, p)
		}
	}
	return members
}

// maxOwners bounds a walk up owner references, which may form a circle.
const maxOwners = 8

// top returns the highest of e and its owners that is a member. It answers for the pods of all below it. It needs mu.
func (v *inventory) top(e *entry) *entry {
	for at, steps := e, 0; steps < maxOwners; steps++ {
		owner := v.workloads[at.Owner]
		if owner == nil {
			return at
		}
		at = owner
	}
	return e
}

// answerer returns the workload that answers for a pod with the given owner and labels, or nil. It needs mu.
func (v *inventory) answerer(sp *space, owner workload.Ref, labels map[string]string) *entry {
	line := [2]workload.Ref{owner, sp.children[owner].owner}
	for _, ref := range line {
		if e := v.workloads[ref]; e != nil {
			return v.top(e)
		}
	}
	for _, ref := range line {
		for e := range sp.targeting[ref] {
			return v.top(e)
		}
	}
	for e := range sp.naming {
		if e.claims(labels, line[:]...) {
			return v.top(e)
		}
	}
	return nil
}

// rememberPods keeps an exclusive workload's pods in its group when it goes or is relabelled. Nearly all have
// Baton's label by then, but one that has only just joined may not, and a policy may refuse it. It needs mu.
func (v *inventory) rememberPods(e *entry) {
	if v.top(e) != e || e.Owned() && isChild(e.Kind) || !v.s.Stance(e.Group).Stops(e.Object) {
		return
	}
	sp := v.spaces[e.Ref.Namespace]
	for _, p := range v.member(e, true).pods {
		if p.memberOf == "" {
			sp.setPod(p.asMemberOf(e.Group, e.Origin()))
		}
	}
}

// forgetPod undoes rememberPods for a pod that has left its group.
func (v *inventory) forgetPod(namespace string, p *pod) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if sp := v.spaces[namespace]; sp != nil && sp.pods[p.name] != nil && sp.pods[p.name].uid == p.uid {
		current := sp.pods[p.name]
		sp.unlist(current)
		sp.setPod(current.asMemberOf(current.labels[workload.LabelMember], current.origin))
		v.closeIfUnused(namespace)
	}
}
