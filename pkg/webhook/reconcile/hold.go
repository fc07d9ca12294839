package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/workload"
)

// refusalMemory outlasts the longest wait between two attempts to park.
const refusalMemory = time.Minute

// parkRefused is the key under which Sweeper.recent notes that the cluster refuses to park a workload.
type parkRefused types.UID

// findHeld finds the members whose pods Baton must stop by itself.
func (p *pass) findHeld() {
	for i := range p.members {
		m := &p.members[i]
		f := p.failures[m.Key]
		refused := f != nil && blocked(f.err) && p.stance.Stopping() && !m.Stopped()
		if refused {
			_, known := p.s.recent.Get(parkRefused(m.UID))
			if p.s.recent.Set(parkRefused(m.UID), nil, refusalMemory); !known {
				p.s.warden.alarm.ring()
			}
		}
		if m.held = refused || !m.Parkable() && !m.Parked(); m.held {
			m.covered = p.s.hooks.covers(*m)
		}
	}
}

// notePresences remembers, for the members that parking does not control, whether they run here.
func (p *pass) notePresences() {
	s, stance := p.s, p.stance
	for _, m := range p.members {
		switch {
		case m.relabelled:
		case !m.held && len(m.gated) == 0:
			s.presences.Remove(m.Key)
		case stance.Stopping() && !stance.Draining && stance.Exclusive(m.Object):
			s.presences.Add(m.Key, workload.HeldHere)
		case stance.Releases(m.Object, s.presence(m)), !stance.Decided(m.Object) && s.presence(m) == workload.RunsHere:
			s.presences.Add(m.Key, workload.RunsHere)
		}
	}
}

// releaseGated removes the scheduling gate from the pods that may run.
func (p *pass) releaseGated(m member) {
	if len(m.gated) == 0 || m.relabelled || m.loose() && !p.verified[m.claim()] || !p.stance.Releases(m.Object, p.s.presence(m)) {
		return
	}
	s, namespace := p.s, m.Ref.Namespace
	for _, pod := range m.gated {
		t := task{key: podKey(m, pod), allowance: s.starts, once: true, do: func(ctx context.Context) error {
			return s.patchPod(ctx, "gate", namespace, pod, podPatch{ungate: true})
		}}
		// A guard cannot be added later, and a StatefulSet does not update a pod that has never been Ready.
		lacksGuard := p.stance.RequiresGuard(m.Object) && !pod.guard.OptedOut && pod.guard.Group != m.Group
		outdated := m.Revision != "" && pod.labels[appsv1.StatefulSetRevisionLabel] != m.Revision && pod.settings[workload.AnnotationHeld] != ""
		if lacksGuard || outdated {
			t = p.deleting(m, pod, func() time.Duration { return pod.grace })
		} else if m.superseded(pod) {
			continue
		}
		p.start(t)
	}
}

// superseded says that a gated pod is of an old revision of a Deployment, none of whose pods runs. A rollout cannot
// finish on a standby, and after a takeover it removes such pods as the new ones become Ready.
func (m member) superseded(gated *pod) bool {
	i := slices.IndexFunc(m.children, func(c child) bool { return c.ref == gated.owner })
	if i < 0 || slices.ContainsFunc(m.pods, func(p *pod) bool { return p.owner == gated.owner }) {
		return false
	}
	own := m.children[i]
	return slices.ContainsFunc(m.children, func(c child) bool { return c.owner == own.owner && c.revision > own.revision && !c.quiet })
}

// A looseClaim is what verifyLoose checks. It changes when the pods' workload leaves the cache.
type looseClaim struct {
	uid         types.UID
	originKnown bool
}

func (m member) claim() looseClaim { return looseClaim{m.UID, m.originKnown} }

// verifyLoose asks the API server about each loose member once, before anything is done to its pods.
// In the cache, a workload that has left its group looks like a deleted one, and one that is new like none at all.
func (p *pass) verifyLoose() {
	s, l, verified := p.s, p.loop, map[looseClaim]bool{}
	for _, m := range p.members {
		switch {
		case !m.loose() || m.relabelled:
		case l.verified[m.claim()]:
			verified[m.claim()] = true
		default:
			left := false
			p.start(task{
				key: "verify " + m.Key, allowance: s.stops, once: true,
				do:   func(ctx context.Context) (err error) { left, err = s.verify(ctx, m); return err },
				done: func() { l.verified[m.claim()] = !left },
			})
		}
	}
	l.verified = verified
}

// verify lets a loose member's pods go if their workload has left its group, and says whether it did.
func (s *Sweeper) verify(ctx context.Context, m member) (left bool, _ error) {
	first := m.allPods()[0]
	if owner, err := s.readOwners(ctx, first.owner, first.labels); err != nil {
		return false, err
	} else if owner != nil && (first.memberOf == "" || owner.Group != "" && s.Workload(owner.Ref) == nil) {
		return false, errUnproven // A feed is about to bring it.
	}
	if m.origin == nil {
		return false, nil
	}
	k := s.Kind(schema.ParseGroupResource(m.origin.Resource))
	if k == nil {
		return false, nil
	}
	live, err := s.skimmer(k).get(ctx, workload.Ref{Namespace: m.Ref.Namespace, Name: m.origin.Name})
	switch {
	case apierrors.IsNotFound(err):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("reading %s: %w", m.Key, err)
	case live.UID != m.origin.UID || live.Deleting || live.Group != "":
		return false, nil
	}
	// A pod that has the label itself stays a member while it runs. If it is gated, its controller might never replace it.
	for _, pod := range m.allPods() {
		if !pod.labelled() {
			left, err = true, errors.Join(err, s.dismiss(ctx, m.Ref.Namespace, pod))
		} else if pod.gated {
			err = errors.Join(err, s.deletePod(ctx, m.Ref.Namespace, pod.name, pod.uid, nil))
		}
	}
	return left, err
}
