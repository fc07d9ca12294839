package member

import (
	"bytes"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// fuzz requires that whatever decodes is written back in a form that is stable,
// and that a Replica survives being given it.
func fuzz[T Message](f *testing.F, use func(*testing.T, T) *rig, samples ...T) {
	for _, sample := range samples {
		data := encoded(f, sample)
		decoded[T](f, data)
		f.Add(data)
	}
	f.Add([]byte(`{"version":1,"body":{}}`))
	f.Add([]byte(`{"version":1,"body":[{}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		message, err := Decode[T](data)
		if err != nil {
			return
		}
		once := encoded(t, message)
		if twice := encoded(t, decoded[T](t, once)); !bytes.Equal(once, twice) {
			t.Fatalf("%s was written back as %s", once, twice)
		}
		use(t, message).exercise()
	})
}

var (
	usBase  = seat.Base{Term: 9, Holder: "us/111111111111", Sets: "eu/0a1b2c3d4e5f,us/111111111111", Since: 8}
	usState = handover.State{
		Summary: handover.Summary{
			Phase: handover.Stopping, Seat: 1, Base: usBase, Asks: true, Yields: true, Reported: true, MaxActive: 2, TTL: time.Second,
			Handover: handover.Handover{Seat: 1, Since: 8, To: "eu", Cause: handover.CauseUnhealthy, Stopped: true},
		},
		Picks: []string{"eu"}, Health: placement.Health{Unhealthy: []string{"it is"}},
		Workloads: []contract.Workload{{Key: "CronJob/n/c", Running: true, LastSlot: time.Unix(1_800_000_000, 0).UTC()}},
		History:   []handover.Move{{Number: 4, Seat: 1, Term: 8, From: "eu", To: "us", Cause: handover.CauseUnhealthy}},
	}
)

func FuzzDocument(f *testing.F) {
	fuzz(f, func(t *testing.T, d Document) *rig {
		r := newRig(t)
		r.Follow(r.now, "store-uid", d)
		r.pass(time.Second)
		r.lead(d)
		return r
	}, decoded[Document](f, golden(f)))
}

func FuzzRequest(f *testing.F) {
	mail := seat.Seat{Group: "mail", Index: 1}
	fuzz(f, func(t *testing.T, request seat.Request) *rig {
		r := newLeader(t)
		_ = r.Handle(r.now, request.From.Name(), request, 0)
		return r
	}, seat.Request{From: usBase.Holder, Seen: seat.Memory{Member: "eu/0a1b2c3d4e5f", Mark: seat.Mark{Run: 9, Writes: 12}}, Ops: []seat.Op{
		{Seat: mail, Kind: seat.Vote, Term: 9, Sets: usBase.Sets, Force: true},
		{Seat: mail, Kind: seat.Renew, Base: usBase, Hold: time.Second, Pin: true},
		{Seat: mail, Kind: seat.Revoke, Term: 9},
		{Seat: seat.Seat{Group: "payments", Index: 7}, Kind: seat.Look, Probe: true},
	}})
}

func FuzzReply(f *testing.F) {
	fuzz(f, func(t *testing.T, reply seat.Reply) *rig {
		r := newLeader(t)
		for _, out := range r.outside {
			fitted := reply
			for n := len(out.Request.Ops); len(reply.Answers) > 0 && len(fitted.Answers) != n; {
				fitted.Answers = append(fitted.Answers[:len(fitted.Answers):len(fitted.Answers)], reply.Answers[0])[:min(n, len(fitted.Answers)+1)]
			}
			_ = r.Replied(r.now, out, fitted)
		}
		return r
	}, seat.Reply{From: usBase.Holder, Mark: seat.Mark{Run: 3, Writes: 6}, Answers: []seat.Answer{
		{Granted: true, Left: time.Second, Idle: time.Second, Record: seat.Record{Term: 9, Holder: usBase.Holder, Floor: 9, Hold: time.Second, Base: usBase}},
	}})
}

func FuzzState(f *testing.F) {
	fuzz(f, func(t *testing.T, state handover.State) *rig {
		r := newLeader(t)
		for _, key := range []string{"payments", "mail", "reports"} {
			r.Hear(Heard{From: "us", Key: key, State: &state})
		}
		return r
	}, usState)
}

func FuzzOrders(f *testing.F) {
	orders := decoded[Document](f, golden(f)).Orders
	orders[0].Ended, orders[0].Stamp = false, orders[0].Stamp+1
	fuzz(f, func(t *testing.T, orders Orders) *rig {
		r := newLeader(t)
		r.HearOrders("b", orders)
		return r
	}, orders)
}

func FuzzDiagnostics(f *testing.F) {
	fuzz(f, func(t *testing.T, d Diagnostics) *rig {
		r := newLeader(t)
		r.HearDiagnostics("us", d)
		return r
	}, Diagnostics{Expires: 1_800_000_000, Unreached: []Unreached{{Name: "ap", Cause: "no answer"}}})
}

func FuzzSyncMessage(f *testing.F) {
	payments := seat.Seat{Group: "payments"}
	fuzz(f, func(t *testing.T, note SyncMessage) *rig {
		leader := newLeader(t)
		leader.HandleSync(leader.now, note)
		leader.exercise()
		r := newRig(t)
		r.Follow(r.now, "store-uid", decoded[Document](t, golden(t)))
		r.SyncReplied(r.now, r.SyncRequest(r.now), note)
		return r
	}, SyncMessage{
		Replica: "two", Dropped: []handover.Tenure{{Seat: payments, Holder: "eu/0a1b2c3d4e5f", Since: 4}}, Unrenewed: []seat.Seat{payments},
		Leases: []seat.LeaseRemaining{{Seat: payments, Holder: "eu/0a1b2c3d4e5f", Since: 4, Run: time.Second, Stop: time.Minute}},
		Have:   Cursor{Run: 1, N: 1}, UpTo: Cursor{Run: 1, N: 2}, Alive: map[string]bool{"us": true},
		Heard: []Heard{{From: "us", Key: "mail", State: &usState}, {From: "us", Key: "payments"}},
	})
}
