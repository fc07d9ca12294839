package reconcile

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

// A pass is one look at a group. It starts what is needed, and reports.
type pass struct {
	*loop
	timer
	stance  workload.DesiredState
	members []member
	// job names work that a drain waits for, or is empty.
	job string
	// waited becomes the loop's waits.
	waited map[stall]time.Time
	// diagnosed becomes the loop's diagnoses.
	diagnosed map[string]*diagnosis
}

func (p *pass) run() {
	p.watchingPods.Store(true) // Before the inventory is read, or a change could be missed.
	p.members = p.s.inventory.members(p.name, p.stance.Stopping())
	p.watchingPods.Store(p.stance.Stopping())

	p.findHeld()
	p.job = p.runningJob()
	// A drain releases gated pods, so it must not begin again during a proof, nor after one.
	_, proving := p.busy[proofKey]
	drainUntil := p.stance.Verdict.DrainUntil
	p.stance.Draining = p.job != "" && !p.stance.Lapsed && !proving && !p.provenDrain.Equal(drainUntil) && p.until(drainUntil)
	p.notePresences()
	p.timeControllers()
	p.waits, p.waited = p.waited, nil
	if p.round.responsible {
		p.verifyLoose()
		for _, m := range p.members {
			if !m.loose() && (!p.starved || p.failures[m.Key] != nil) {
				p.enforce(m)
			}
			p.releaseGated(m)
		}
		if p.stance.Stopping() && !p.stance.Draining && (p.job == "" || !proving) {
			p.stopTheRest()
		}
	}
	switch {
	case !p.stance.Known:
		p.countWrites(0)
	case p.starved && p.now.Before(p.round.quietUntil): // Another pass is sure to follow.
	default:
		p.s.cfg.Verdicts.Report(p.report())
		p.round.quietUntil = p.now.Add(min(time.Duration(len(p.members))*restEach, maxQuiet))
	}
	maps.DeleteFunc(p.failures, func(_ string, f *failure) bool {
		wanted := f.wanted
		f.wanted = false
		return !wanted
	})
}

// enforce starts the one write that a workload needs next.
func (p *pass) enforce(m member) {
	s, o := p.s, m.Object
	p.noteMarked(o)
	d, mark := workload.Decide(workload.Write{Old: o, New: o, Autoscaler: m.autoscaler}, p.stance), p.stance.Mark(o, m.slots(true).Reopened)
	if m.held && !mark.Time.IsZero() { // It may never be parked, so the mark cannot wait for that.
		marking := p.marking(o, mark)
		marking.key = "mark " + o.Key
		p.start(marking)
		mark = workload.Mark{}
	}
	outcome := p.stance.OutcomePatch(o)
	switch {
	case d.Value != o.Value && p.stance.Action(o) != contract.Run:
		how := insisting
		if p.stance.Lapsed {
			how = lapsing
		}
		p.start(p.correcting(m, s.stops, how))
	case !mark.Time.IsZero():
		p.start(p.marking(o, mark))
	case outcome != nil:
		p.start(task{key: m.Key, allowance: s.starts, do: func(ctx context.Context) error {
			s.writes.WithLabelValues("job").Inc()
			finished, err := s.skimmer(o.Kind).merge(ctx, o.Ref, outcome, metav1.PatchOptions{FieldManager: workload.ManagerDirect}, "status")
			if err == nil {
				s.inventory.wrote(finished)
			}
			return err
		}})
	case d.Changes(o) && m.synced: // Its autoscaler is known.
		how := asking
		if f := p.failures[m.Key]; s.reach.cause.Load() != nil || f != nil && (refused(f.err) || !p.until(f.since.Add(patience))) {
			how = insisting
		}
		p.start(p.correcting(m, s.starts, how))
	case o.OwnsFields:
		p.start(task{key: m.Key, allowance: s.starts, do: func(ctx context.Context) error { return s.giveBack(ctx, o, nil, nil) }})
	}
}

func (p *pass) correcting(m member, allowance chan struct{}, how urgency) task {
	s, stance, o, autoscaler := p.s, p.stance, m.Object, m.autoscaler
	decide := func(live *workload.Object) workload.Decision {
		if live.Group != o.Group {
			return workload.Decision{Value: live.Value, Saved: live.Saved}
		}
		return workload.Decide(workload.Write{Old: live, New: live, Autoscaler: autoscaler}, stance)
	}
	return task{key: o.Key, allowance: allowance, do: func(ctx context.Context) error { return s.correct(ctx, o, decide, how) }}
}

func reference(o *workload.Object) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: o.Kind.GroupVersion().String(), Kind: o.Kind.Kind, Namespace: o.Ref.Namespace, Name: o.Ref.Name, UID: o.UID,
	}
}
