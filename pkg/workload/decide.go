package workload

import (
	"cmp"
	"fmt"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
)

// Write is one write to a workload.
type Write struct {
	// Old is nil on create. To learn what an object at rest needs, pass it as both.
	Old, New *Object
	// Restated says that the writer set the field, though perhaps to the value that it held.
	Restated bool
	// Autoscaler is nil unless an HPA targets the workload.
	Autoscaler *Bounds
	// Labelled counts the cluster's workloads.
	Labelled int
	// Former is the stance of Old's group, if New has another.
	Former DesiredState
	// Held says that the workload is not parked and that its pods wait behind the scheduling gate.
	// The cluster has refused to park it, and would refuse this write too if it were made to.
	Held bool
	// Obstacle and OldObstacle say why the pods of New and of Old cannot be guarded.
	Obstacle, OldObstacle string
	// QuotaFault says which quota has no room for the guards.
	QuotaFault string
}

// MaxWorkloads is how many may join groups in one cluster.
const MaxWorkloads = 20000

// Bounds are an autoscaler's limits.
type Bounds struct{ Min, Max int32 }

// Decision is what becomes of a Write.
type Decision struct {
	// Value is for the field, and Saved for AnnotationParked, which is absent if it is empty.
	Value Value
	Saved string
	// Refusal, unless empty, says why the write must not happen.
	Refusal string
	// Warnings are for the writer.
	Warnings []string
}

// Changes says that o differs from the decision.
func (d Decision) Changes(o *Object) bool { return d.Value != o.Value || d.Saved != o.Saved }

// Decide applies a stance to a write.
func Decide(w Write, s DesiredState) Decision {
	o := w.New
	if refusal := w.checkLeaving(s); refusal != "" {
		return Decision{Value: o.Value, Saved: o.Saved, Refusal: o.Key + ": " + refusal}
	}
	if o.Owned() || o.Finished {
		return Decision{Value: o.Value, Saved: o.Saved}
	}
	refusal, warnings := w.check(s)
	if refusal != "" {
		return Decision{Value: o.Value, Saved: o.Saved, Refusal: o.Key + ": " + refusal}
	}
	d := w.decide(s)
	d.Warnings = append(warnings, d.Warnings...)
	return d
}

func (w Write) decide(s DesiredState) Decision {
	o := w.New
	r, parked := w.request()
	if old := w.Old; old != nil && old.RecordFault != "" && old.Value == o.Value && !w.Restated && o.Value == held(o, o.Value) {
		// Whoever can read the record may still restore from it.
		return Decision{Value: o.Value, Saved: old.Saved, Warnings: []string{old.RecordFault}}
	}

	action := s.Action(o)
	switch observe := s.Verdict.Rules.Observe; {
	case o.Group == "", o.Settings.NeverPark && action != contract.Run, observe && !parked:
		return w.leave(r, parked)
	case observe:
		return w.park(r, "it was parked already, and a group that only observes restores nothing")
	}
	if old := w.Old; old != nil && old.Group != o.Group && w.Former.Stops(old) && !old.Running() {
		r.From = cmp.Or(r.From, old.Group)
	}
	if action == contract.Park && !parked && w.Old != nil && w.Old.Group == o.Group && w.Old.Stopped() && o.Stopped() {
		r.StoppedOnActive = s.Verdict.WasActive
	}
	if s.Admits(o) {
		r = s.learn(o, r)
	}
	if action == contract.Run && parked && w.Old != nil && w.Old.Stopped() && !o.Stopped() {
		r.Halted, r.HaltedIn, r.Fresh = false, "", true // On the active, a request to run outranks a stop that was made elsewhere.
	}

	starts := w.Old == nil || w.Old.Stopped() && !o.Stopped()
	switch {
	case action == contract.Run && parked && r.Asked != o.Kind.Parked && w.restored(r, parked) == o.Kind.Parked && r.Halted:
		r.Held = o.Kind.Parked // The record stays, so that the request is there when the workload is started again.
		return Decision{Value: r.Held, Saved: w.text(r)}
	case action == contract.Run:
		if why := w.waits(s, r, parked); why != "" {
			return w.park(r, why)
		}
		return Decision{Value: w.restored(r, parked)}
	case parked && o.Settings.NoPark && s.Exclusive(o) && !o.Kind.Once:
		return Decision{Value: w.restored(r, parked)}
	case parked || o.Parkable() && !w.Held && (action == contract.Park || starts):
		return w.park(r, s.Why(o))
	case o.Kind.Counted() && w.Old != nil && o.Value.Count() < min(o.Settings.Floor, w.Old.Value.Count()):
		return Decision{Value: Count(min(o.Settings.Floor, w.Old.Value.Count()))}
	}
	return Decision{Value: o.Value}
}

// request returns the last request, and whether the workload was parked. On
// update only the old object's record counts, as the new one may be anyone's copy.
func (w Write) request() (Record, bool) {
	base := cmp.Or(w.Old, w.New)
	switch {
	case base.Parked():
		r := *base.Record
		if asked := w.New.Value; asked != r.Asked && (asked != r.Held || w.Restated) {
			r.Asked, r.Halted, r.HaltedIn, r.StoppedOnActive, r.Fresh = asked, false, "", false, true
		}
		return r, true
	case w.Old != nil && w.Old.Saved != "" && w.Old.Group != "" && !w.Old.Owned():
		return Record{Asked: w.New.Value, Fresh: true}, true
	}
	return Record{Asked: w.New.Value, Fresh: w.Old != nil}, false
}

// leave changes no value, and keeps the record for as long as it is true.
func (w Write) leave(r Record, parked bool) Decision {
	d := Decision{Value: w.New.Value}
	switch {
	case parked && r.Held == d.Value:
		d.Saved = w.text(r)
		if w.New.Group == "" {
			d.Warnings = []string{fmt.Sprintf("%s stays stopped: Baton had parked it, and %s was %s", w.New.Key, w.New.Kind.Field, r.Asked)}
		}
	case parked && w.New.Group == "":
		d.Warnings = []string{w.New.Key + " was parked, and now runs whichever cluster is active"}
	}
	return d
}

func (w Write) park(r Record, why string) Decision {
	o := w.New
	r.Held = held(o, r.Asked)
	d := Decision{Value: r.Held, Saved: w.text(r)}
	if d.Value != o.Value {
		d.Warnings = []string{fmt.Sprintf("%s is parked because %s", o.Key, why)}
		if o.Kind.Counted() {
			d.Warnings[0] += fmt.Sprintf("; it gets %d replicas when it is restored", max(r.Asked.Count(), o.Settings.Floor))
		}
	}
	return d
}

// text spares encoding a record that has not changed, as nearly all in a sweep have not.
func (w Write) text(r Record) string {
	if base := cmp.Or(w.Old, w.New); base.Record != nil && *base.Record == r {
		return base.Saved
	}
	return r.encode()
}

// held is the value that stands in for asked while o is parked.
func held(o *Object, asked Value) Value {
	if o.Kind.Counted() {
		return Count(min(asked.Count(), o.Settings.Ceiling))
	}
	return cmp.Or(o.Settings.WhenParked, o.Kind.Parked)
}

func (w Write) restored(r Record, parked bool) Value {
	o, v := w.New, r.Asked
	switch {
	case !parked:
	case r.Halted:
		v = o.Kind.Parked
	case w.Autoscaler != nil && o.Kind.Counted() && v.Count() > 0:
		v = Count(min(max(cmp.Or(r.Replicas, v.Count()), w.Autoscaler.Min, 1), w.Autoscaler.Max))
	}
	if o.Kind.Counted() && v.Count() < o.Settings.Floor {
		v = Count(o.Settings.Floor)
	}
	return cmp.Or(o.Settings.WhenActive, v)
}

// waits says why a workload must stay parked though the group is active here.
func (w Write) waits(s DesiredState, r Record, parked bool) string {
	o := w.New
	resumes := parked || w.Old != nil && w.Old.Stopped() && w.restored(r, parked) != o.Kind.Parked
	if why := s.rival(o, r.From, !resumes && w.Old != nil); why != "" && (parked || o.Parkable()) {
		return why
	}
	switch {
	case !o.Kind.Batch() || !resumes:
		return ""
	case !s.Verdict.Inherited:
		return "this cluster has not yet heard what the last active ran"
	case r.Finished && !o.Settings.Rerun:
		return fmt.Sprintf("it finished in another cluster (annotate it %s=true to run it again)", AnnotationRerun)
	case w.Old != nil && !s.Mark(w.Old, time.Time{}).Time.IsZero():
		return "Baton is still recording which scheduled runs happened in other clusters"
	}
	return ""
}

// Why completes "parked because ...".
func (s DesiredState) Why(o *Object) string {
	switch {
	case !s.Known:
		return fmt.Sprintf("there is no FailoverGroup %s", o.Group)
	case !s.Admits(o):
		return fmt.Sprintf("its namespace may not join group %s", o.Group)
	case s.Lapsed && s.Verdict.Actions.DestroyBeforeCreate != contract.Park:
		return fmt.Sprintf("this cluster's lease on group %s has run out", o.Group)
	case s.Verdict.Reason != "":
		return s.Verdict.Reason
	}
	return fmt.Sprintf("this cluster is not known to be active for group %s", o.Group)
}
