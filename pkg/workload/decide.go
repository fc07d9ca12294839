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
	// Target is the workload that New scales, or nil.
	Target *Object
	// WorkloadCount counts the cluster's workloads.
	WorkloadCount int
	// Former is the desired state of Old's group, if the write changes the group.
	Former DesiredState
	// PodsGated says that the workload is not parked and that its pods wait behind the scheduling gate.
	// The cluster has refused to park it, and would refuse this write too if it were made to.
	PodsGated bool
	// Obstacle and OldObstacle say why the pods of New and of Old cannot be guarded.
	Obstacle, OldObstacle string
	// QuotaFault says which quota has no room for the guards.
	QuotaFault string
}

// MaxWorkloads is how many may join groups in one cluster.
const MaxWorkloads = 20000

// Bounds are an autoscaler's limits.
type Bounds struct{ Min, Max int32 }

// Decision says how to change a Write, or that it is refused.
type Decision struct {
	// Value goes into the kind's Field, and Saved into AnnotationParked. An empty Saved removes the annotation.
	Value Value
	Saved string
	// Role is nil unless the write is to a database.
	Role *RoleChange
	// Refusal, unless empty, says why the write must not happen.
	Refusal string
	// Warnings are for the writer.
	Warnings []string
}

// Changes says that o differs from the decision.
func (d Decision) Changes(o *Object) bool {
	return d.Value != o.Value || d.Saved != o.Saved || d.Role != nil && d.Role.changes(o.Database)
}

// Decide parks, restores or refuses a write, as the desired state requires.
func Decide(w Write, s DesiredState) Decision {
	o := w.New
	if refusal := w.checkLeaving(s); refusal != "" {
		return Decision{Value: o.Value, Saved: o.Saved, Refusal: o.Key + ": " + refusal}
	}
	if o.Owned() && o.Database == nil || o.Finished || o.Source == Inherited {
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
	switch {
	case o.Database != nil:
		return w.keepRole(s)
	case o.IsStep(): // It has no record, so that nothing ever restores it.
		return Decision{Value: o.Kind.Parked}
	}
	r, parked := w.lastRequest()
	if old := w.Old; old != nil && old.RecordFault != "" && old.Value == o.Value && !w.Restated && o.Value == parkedValue(o, o.Value) {
		// The unreadable record is kept, as a later version of Baton or a person may still restore from it.
		return Decision{Value: o.Value, Saved: old.Saved, Warnings: []string{old.RecordFault}}
	}

	action := s.Action(o)
	if action == contract.Run && parked && s.AwaitsWave(o) {
		action = contract.Hold
	}
	switch observe := s.Verdict.Rules.Observe; {
	case o.Group == "", o.Settings.NeverPark && action != contract.Run, observe && !parked:
		return w.leaveUnchanged(r, parked)
	case observe:
		return w.park(r, "it was parked already, and a group that only observes restores nothing")
	}
	if old := w.Old; old != nil && old.Group != o.Group && w.Former.MustStop(old) && !old.Running() {
		r.From = cmp.Or(r.From, old.Group)
	}
	if action == contract.Park && !parked && w.Old != nil && w.Old.Group == o.Group && w.Old.Stopped() && o.Stopped() {
		r.StoppedOnActive = s.Verdict.WasActive
	}
	r.Owed = r.Owed || w.owesHook(s)
	if s.AllowsNamespace(o) {
		r = s.learnFromRemote(o, r)
	}
	if action == contract.Run && parked && w.Old != nil && w.Old.Stopped() && !o.Stopped() {
		r.Halted, r.HaltedIn, r.Fresh = false, "", true // On the active, a request to run outranks a stop that was made elsewhere.
	}

	starts := w.Old == nil || w.Old.Stopped() && !o.Stopped()
	switch {
	case action == contract.Run && parked && r.Requested != o.Kind.Parked && w.restoredValue(r, parked) == o.Kind.Parked && r.Halted:
		r.ParkedValue = o.Kind.Parked // The record stays, so that the request is there when the workload is started again.
		return Decision{Value: r.ParkedValue, Saved: w.encodeRecord(r)}
	case action == contract.Run:
		if why := w.whyStillParked(s, r, parked); why != "" {
			return w.park(r, why)
		}
		return Decision{Value: w.restoredValue(r, parked)}
	case parked && o.Settings.NoPark && s.Exclusive(o) && !o.Kind.RunsToCompletion:
		return Decision{Value: w.restoredValue(r, parked)}
	case parked || o.Parkable() && !w.PodsGated && (action == contract.Park || starts):
		return w.park(r, s.WhyParked(o))
	case o.Kind.HasReplicas() && w.Old != nil && o.Value.Count() < min(o.Settings.MinActiveReplicas, w.Old.Value.Count()):
		return Decision{Value: Count(min(o.Settings.MinActiveReplicas, w.Old.Value.Count()))}
	}
	return Decision{Value: o.Value}
}

// lastRequest returns the last request, and whether the workload was parked. On
// update only the old object's record counts, as the new one may be anyone's copy.
func (w Write) lastRequest() (Record, bool) {
	base := cmp.Or(w.Old, w.New)
	switch {
	case base.Parked():
		r := *base.Record
		if asked := w.New.Value; asked != r.Requested && (asked != r.ParkedValue || w.Restated) {
			r.Requested, r.Halted, r.HaltedIn, r.StoppedOnActive, r.Fresh = asked, false, "", false, true
		}
		return r, true
	case w.Old != nil && w.Old.Saved != "" && w.Old.Group != "" && !w.Old.Owned():
		return Record{Requested: w.New.Value, Fresh: true}, true
	}
	r := Record{Requested: w.New.Value}
	if w.Old != nil {
		r.Fresh, r.Replicas, r.Abort = true, w.Old.TargetReplicas(w.Target), w.Old.Update.abort()
	}
	return r, false
}

// leaveUnchanged keeps the written value, and keeps the record for as long as the workload has the parked value.
func (w Write) leaveUnchanged(r Record, parked bool) Decision {
	d := Decision{Value: w.New.Value}
	switch {
	case parked && r.ParkedValue == d.Value:
		d.Saved = w.encodeRecord(r)
		if w.New.Group == "" {
			d.Warnings = []string{fmt.Sprintf("%s stays stopped: Baton had parked it, and %s was %s", w.New.Key, w.New.Kind.Field, r.Requested)}
		}
	case parked && w.New.Group == "":
		d.Warnings = []string{w.New.Key + " was parked, and now runs whichever cluster is active"}
	}
	return d
}

func (w Write) park(r Record, why string) Decision {
	o := w.New
	r.ParkedValue = parkedValue(o, r.Requested)
	d := Decision{Value: r.ParkedValue, Saved: w.encodeRecord(r)}
	if d.Value != o.Value {
		d.Warnings = []string{fmt.Sprintf("%s is parked because %s", o.Key, why)}
		if o.Kind.HasReplicas() {
			d.Warnings[0] += fmt.Sprintf("; it gets %d replicas when it is restored", max(r.Requested.Count(), o.Settings.MinActiveReplicas))
		}
	}
	return d
}

// encodeRecord reuses the stored text of an unchanged record, as nearly all records are unchanged in a reconcile.
func (w Write) encodeRecord(r Record) string {
	if base := cmp.Or(w.Old, w.New); base.Record != nil && *base.Record == r {
		return base.Saved
	}
	return r.encode()
}

// parkedValue returns what the field holds while o is parked, given the requested value.
func parkedValue(o *Object, asked Value) Value {
	if o.Kind.HasReplicas() {
		return Count(min(asked.Count(), o.Settings.MaxStandbyReplicas))
	}
	return cmp.Or(o.Settings.WhenParked, o.Kind.Parked)
}

// Restored returns the decision that would restore a parked workload now, whatever its group's verdict is.
func (o *Object) Restored(autoscaler *Bounds) Decision {
	return Decision{Value: Write{Old: o, New: o, Autoscaler: autoscaler}.restoredValue(*o.Record, true)}
}

func (w Write) restoredValue(r Record, parked bool) Value {
	o, v := w.New, r.Requested
	switch {
	case !parked:
	case r.Halted:
		v = o.Kind.Parked
	case w.Autoscaler != nil && o.Kind.HasReplicas() && v.Count() > 0:
		v = Count(min(max(cmp.Or(r.Replicas, v.Count()), w.Autoscaler.Min, 1), w.Autoscaler.Max))
	}
	if o.Kind.HasReplicas() && v.Count() < o.Settings.MinActiveReplicas {
		v = Count(o.Settings.MinActiveReplicas)
	}
	return cmp.Or(o.Settings.WhenActive, v)
}

// whyStillParked says why a workload must stay parked though the group is active here.
func (w Write) whyStillParked(s DesiredState, r Record, parked bool) string {
	o := w.New
	resumes := parked || w.Old != nil && w.Old.Stopped() && w.restoredValue(r, parked) != o.Kind.Parked
	if why := s.conflictingCopy(o, r.From, !resumes && w.Old != nil); why != "" && (parked || o.Parkable()) {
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

// WhyParked completes "parked because ...".
func (s DesiredState) WhyParked(o *Object) string {
	switch {
	case !s.Known:
		return fmt.Sprintf("there is no FailoverGroup %s", o.Group)
	case !s.AllowsNamespace(o):
		return fmt.Sprintf("its namespace may not join group %s", o.Group)
	case s.Lapsed && s.Verdict.Actions.DestroyBeforeCreate != contract.Park:
		return fmt.Sprintf("this cluster's lease on group %s has run out", o.Group)
	case s.AwaitsWave(o):
		return fmt.Sprintf("group %s is starting here, and has not reached its turn in wave %d", o.Group, o.Settings.Wave)
	case s.Verdict.Reason != "":
		return s.Verdict.Reason
	}
	return fmt.Sprintf("this cluster is not known to be active for group %s", o.Group)
}
