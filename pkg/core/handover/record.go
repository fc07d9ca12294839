package handover

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/core/placement"
)

const (
	// reportTimeout is how long a report may take to arrive, from an old holder or from this cluster's enforcers.
	reportTimeout = 3 * time.Second
	// clockSlack covers wall clocks that differ a little, and a pod that was just starting.
	clockSlack = 2 * time.Second
)

// recorder writes down how this cluster came by its seat.
type recorder struct {
	// policyInput is what the policy was asked when this cluster last campaigned on its answer.
	policyInput placement.Input
	// waiting runs while the old holder's last report is awaited.
	waiting stopwatch
	// forcedUpAt is when the workloads were first up under a Force order that is still in effect,
	// in milliseconds since the epoch, or zero.
	forcedUpAt int64
}

// trackForce notes when a forced cluster comes up, since its move is recorded only once a quorum is back.
func (r *recorder) trackForce(v *view, l *local, verdictSeq uint64) {
	if !v.forced() {
		r.forcedUpAt = 0
	} else if r.forcedUpAt == 0 && l.report.Seq >= verdictSeq && allUp(l.report.Workloads) {
		r.forcedUpAt = v.env.Wall.UnixMilli()
	}
}

// newMove returns the move that gave this cluster its seat, or false while the old holder's last
// report may still come. CronJobs wait for the move, so that no slot runs twice.
func (r *recorder) newMove(v *view, l *local, past *history, memory Memory) (Move, bool) {
	own := v.seats.own()
	held := own.Holding
	m := Move{Number: past.latest().Number + 1, Seat: v.seats.mine, Term: held.Base.Since, At: v.env.Wall.Unix(), From: held.From.Name(), To: v.self}
	from := v.peers.get(m.From)
	// h stays zero unless the old holder gave this very tenure up.
	var h Handover
	if from != nil {
		h = from.Handover
	} else if held.From == v.id {
		h = memory.Handover
	}
	if h.Seat != m.Seat || h.Since != held.FromSince {
		h = Handover{}
	}
	fromItself := held.From == v.id && memory.Move.Term == held.FromSince
	confirmed := m.From == "" || h.Stopped || fromItself
	unheard := from == nil && m.From != v.self // This process may have only just started.
	reportComing := (unheard || from.live() && (h.Since != 0 || own.FromEnded)) && !v.forced()
	if !confirmed && reportComing && r.waiting.elapsed(v.env.Now, true) < reportTimeout {
		return Move{}, false
	}
	if !confirmed || v.forced() {
		m.UnknownUntil = unknownUntil(v, m.From).Unix()
	}
	m.Cause, m.Message = r.explain(v, m.From, h)
	m.Outcome = firstOutcome(v, l, past, m, h, r.forcedUpAt)
	if input, err := json.Marshal(r.policyInput); err == nil && r.policyInput.Version != 0 {
		m.Input = string(input)
	}
	return m, true
}

// unknownUntil returns the last moment at which an old holder that never confirmed its stop may have started work.
func unknownUntil(v *view, from string) time.Time {
	own := v.seats.own()
	switch {
	case v.forced():
		return v.env.Orders.Force.At
	case own.FromEnded: // It may have ended its term only a moment ago, and goes by its own clock.
		return v.env.Wall.Add(clockSlack)
	case own.FromRenewedAt == 0 || v.peers.get(from) == nil:
		return v.env.Wall
	}
	return v.env.wallAt(min(own.FromRenewedAt.Add(v.longestTTL(from)+clockSlack), v.env.Now))
}

func (r *recorder) explain(v *view, from string, h Handover) (Cause, string) {
	switch {
	case v.forced():
		return CauseForce, "an operator forced it onto " + v.self
	case len(v.seats.held) > 1:
		return CauseOrder, "maxActive was lowered, and it kept running"
	case from == "" && v.spec.FollowDNS:
		return CauseFirst, "DNS leads to " + v.self
	case from == "":
		return CauseFirst, "first decision: " + r.firstReason(v.self)
	case h.Since == 0:
		return CauseLost, from + " stopped renewing its lease"
	case h.CannotStop != "" && from == v.self:
		return h.Cause, h.Message + ", but " + from + " could not stop its pods, and took the group back: " + h.CannotStop
	case h.To == "":
		return CausePolicy, "the policy started it again"
	case h.To != v.self:
		return h.Cause, h.Message + "; " + h.To + " did not take over"
	default:
		return h.Cause, h.Message
	}
}

// firstReason goes by the input that the cluster campaigned on, because the policy's present
// answer only says that an active stays.
func (r *recorder) firstReason(self string) string {
	if slices.ContainsFunc(r.policyInput.Clusters, func(c placement.Cluster) bool { return c.Name == self && c.Running > 0 }) {
		return self + " already runs its workloads"
	}
	return "the policy chose " + self
}
