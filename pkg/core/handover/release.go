package handover

import (
	"cmp"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// confirmTimeout is how long a holder whose pods are gone waits for the cluster's other replicas,
// before it lets the seat lapse instead of releasing it.
const confirmTimeout = 3 * time.Second

// Tenure is one holder's unbroken time on one seat.
type Tenure struct {
	Seat   seat.Seat     `json:"seat"`
	Holder seat.MemberID `json:"holder"`
	Since  uint64        `json:"since"`
}

// releaser frees a seat that its holder has given up (H5). The verdict is Park by then. The seat is
// released once the other replicas have confirmed that, and a report made afterwards shows no pods.
type releaser struct {
	// write is the write that stored that the seat is given up.
	write uint64
	// proofSeq numbers the verdict that followed the replicas' confirmation, and is zero until then.
	proofSeq uint64
	// unconfirmed runs while the pods are gone and the confirmation is lacking.
	unconfirmed stopwatch
	// draining says that the last report showed the handover waiting for running Jobs.
	draining bool
}

// needsProof reports whether the replicas have just confirmed, so that the caller must set proofSeq.
func (r *releaser) needsProof(v *view, stored uint64) bool {
	r.write = cmp.Or(r.write, stored)
	return r.proofSeq == 0 && v.env.Confirmed(v.seats.tenure(), r.write)
}

// decide reports whether and how the tenure ends, and notes the progress in h. parkSeq numbers the first Park verdict.
func (r *releaser) decide(v *view, report *contract.Report, parkSeq uint64, h *Handover) (d decision) {
	parked := parkSeq != 0 && report.Seq >= parkSeq && v.env.Enforcing
	stopped := parked && report.Stopped
	if parked && r.draining != report.Draining {
		r.draining, h.StoppingAt = report.Draining, v.env.Wall.UnixMilli()
	}
	switch {
	case parked && report.CannotStop != "" && !v.spec.Rules.Observe:
		d.stuck, r.unconfirmed = true, 0
		if h.Order != "" && v.env.Orders.Force == nil {
			d.retake, h.CannotStop = true, report.CannotStop
		}
		d.blocked = blockf(ReasonCannotStop, "%s cannot stop its pods, and no other cluster starts until they are gone: %s", v.self, report.CannotStop)
	case v.deleted && v.spec.Rules.Observe, stopped && r.proofSeq != 0 && report.Seq >= r.proofSeq:
		d.end, d.podsGone = seat.Release, true
	case r.unconfirmed.elapsed(v.env.Now, stopped && r.proofSeq == 0) >= confirmTimeout, parked && report.Overdue:
		d.end, d.podsGone = seat.Revoke, stopped
	case !v.env.Enforcing:
		d.blocked = blockf(ReasonCannotStop, "%s gave the group up, but cannot stop its pods: its webhook is not reporting", v.self)
	case parked && report.Waiting != "":
		d.blocked = blockf(ReasonStopping, "%s is stopping: %s", v.self, report.Waiting)
	}
	return d
}
