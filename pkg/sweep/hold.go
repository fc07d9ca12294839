package sweep

import (
	"context"
	"errors"
	"fmt"
	"time"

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

// releaseGated removes the scheduling gate from the pods that may run.
func (p *pass) releaseGated(m member) {
	if len(m.gated) == 0 || m.relabelled || m.loose() && !p.verified[m.UID] || !p.stance.Releases(m.Object, len(m.pods) > 0) {
		return
	}
	s, namespace := p.s, m.Ref.Namespace
	for _, pod := range m.gated {
		t := task{key: podKey(m, pod), allowance: s.starts, once: true, do: func(ctx context.Context) error {
			return s.patchPod(ctx, "gate", namespace, pod, podPatch{ungate: true})
		}}
		if p.stance.RequiresGuard(m.Object) && !pod.guard.OptedOut && pod.guard.Group != m.Group {
			t = p.deleting(m, pod, func() time.Duration { return pod.grace }) // A guard cannot be added later.
		}
		p.start(t)
	}
}

// verifyLoose asks the API server about each loose member once, before anything is done to its pods.
// In the cache, a workload that has left its group looks like a deleted one, and one that is new like none at all.
func (p *pass) verifyLoose() {
	s, l, verified := p.s, p.loop, map[types.UID]bool{}
	for _, m := range p.members {
		switch {
		case !m.loose() || m.relabelled:
		case l.verified[m.UID]:
			verified[m.UID] = true
		default:
			left := false
			p.start(task{
				key: "verify " + m.Key, allowance: s.stops, once: true,
				do:   func(ctx context.Context) (err error) { left, err = s.verify(ctx, m); return err },
				done: func() { l.verified[m.UID] = !left },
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
	} else if owner != nil && (owner.Group != "" || first.memberOf == "") {
		return false, errUnproven // A feed is about to bring it.
	}
	if m.origin == nil || first.labelled() {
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
	for _, pod := range m.allPods() {
		err = errors.Join(err, s.dismiss(ctx, m.Ref.Namespace, pod))
	}
	return true, err
}
