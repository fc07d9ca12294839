package handover

import (
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

func TestH5_ASeatIsReleasedOnlyOnAReportThatFollowsTheConfirmation(t *testing.T) {
	const parkSeq, proofSeq = 10, 11
	for name, c := range map[string]struct {
		proof  uint64
		report contract.Report
		order  string
		waited time.Duration
		want   decision
	}{
		"the pods are gone":               {proof: proofSeq, report: contract.Report{Seq: proofSeq, Stopped: true}, want: decision{end: seat.Release, podsGone: true}},
		"pods remain":                     {proof: proofSeq, report: contract.Report{Seq: proofSeq}, waited: time.Hour},
		"the report is older":             {proof: proofSeq, report: contract.Report{Seq: parkSeq, Stopped: true}, waited: time.Hour},
		"it is older than the Park":       {report: contract.Report{Seq: parkSeq - 1, Stopped: true, Overdue: true}, waited: time.Hour},
		"a replica has not confirmed":     {report: contract.Report{Seq: parkSeq, Stopped: true}, waited: confirmTimeout - 1},
		"it never does":                   {report: contract.Report{Seq: parkSeq, Stopped: true}, waited: confirmTimeout, want: decision{end: seat.Revoke, podsGone: true}},
		"pods are stuck on a dead node":   {report: contract.Report{Seq: parkSeq, Overdue: true}, want: decision{end: seat.Revoke}},
		"pods cannot be deleted":          {report: contract.Report{Seq: parkSeq, Overdue: true, CannotStop: "denied"}, want: decision{stuck: true}},
		"an order's holder takes it back": {report: contract.Report{Seq: parkSeq, CannotStop: "denied"}, order: "1", want: decision{stuck: true, retake: true}},
	} {
		f, r, h := newFixture(heldBy(0, "a"), leaving), releaser{proofSeq: c.proof}, Handover{Order: c.order}
		r.decide(&f.view, &c.report, parkSeq, &h)
		f.apply(after(c.waited))
		got := r.decide(&f.view, &c.report, parkSeq, &h)
		if (got.blocked.Reason == ReasonCannotStop) != c.want.stuck {
			t.Errorf("%s: it is blocked by %+v", name, got.blocked)
		}
		if got.blocked = (Block{}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
