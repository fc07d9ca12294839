package member

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// golden is a store as format 1 has it. The file must never change: every later release must open it.
func golden(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/document-1.json")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func decoded[T Message](t testing.TB, data []byte) T {
	message, err := Decode[T](data)
	if err != nil {
		t.Fatal(err)
	}
	return message
}

func encoded[T Message](t testing.TB, message T) []byte {
	data, err := Encode(message)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// rig is the member eu, with its own voter and a store that takes each write.
type rig struct {
	*Replica
	t   testing.TB
	now clock.Time
	// outside has the requests to other members, and verdicts the latest of each group.
	outside  []seat.Outgoing
	verdicts map[string]contract.Verdict
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, now: clock.Time(time.Hour), verdicts: map[string]contract.Verdict{}}
	r.Replica = New(Config{Name: "eu", Replica: "one", Rand: rand.New(rand.NewPCG(1, 2))})
	r.SetFleet(Fleet{Members: []string{"ap", "eu", "us"}, Voters: []string{"eu", "us"}, Digest: "ours"})
	r.SetEnforcing(true)
	for name, seats := range map[string]int{"payments": 1, "mail": 2} {
		r.SetGroup(handover.Spec{
			Name: name, Clusters: []handover.Cluster{{Name: "eu"}, {Name: "us"}}, MaxActive: seats, TTL: 3 * time.Second,
			Damping: handover.Damping{MinInterval: time.Second, Attempts: 3, RefillAfter: time.Second},
		}, handover.StoredHistory{})
		r.SetHealth(name, placement.Health{})
	}
	return r
}

// lead has the replica elected for an hour, and claim a store.
func (r *rig) lead(d Document) {
	r.t.Helper()
	epoch := r.election.Epoch + 1
	r.SetElection(r.now, Election{Elected: true, Epoch: epoch, ValidUntil: r.now.Add(time.Hour)})
	if !r.Claimed(r.now, epoch, "store-uid", d) {
		r.t.Fatal("the claim was refused")
	}
	r.SetAlive("us", true)
}

func newLeader(t testing.TB) *rig {
	r := newRig(t)
	r.lead(decoded[Document](t, golden(t)))
	r.pass(time.Second)
	return r
}

func (r *rig) pass(d time.Duration) {
	waiting := map[uint64]seat.Outgoing{}
	for end := r.now.Add(d); r.now < end; r.now = r.now.Add(200 * time.Millisecond) {
		w := r.Step(r.now, time.Unix(1_800_000_100, 0))
		if w.Save != nil {
			r.Saved(w.Save)
		}
		for _, reply := range w.Replies {
			if out, ok := waiting[reply.Token]; ok {
				_ = r.Replied(r.now, out, reply.Reply)
			}
		}
		for _, out := range w.Requests {
			if token := uint64(len(waiting) + 1); out.To != "eu" {
				r.outside = append(r.outside, out)
			} else if r.Handle(r.now, "eu", out.Request, token) == nil {
				waiting[token] = out
			}
		}
		for _, v := range w.Verdicts {
			r.verdicts[v.Name] = v
			r.SetReport(contract.Report{Group: v.Name, Seq: v.Seq})
		}
		for _, q := range w.Questions {
			r.SetPlacement(q, placement.Result{Active: []string{"eu"}, Ranking: []placement.Rank{{Cluster: "eu", Eligible: true}}}, nil)
		}
	}
}

// exercise uses all that reads a Replica's state.
func (r *rig) exercise() {
	r.pass(5 * time.Second)
	r.HandleSync(r.now, r.SyncRequest(r.now))
	for _, g := range r.sorted {
		g.Status()
		for _, action := range []order.Action{order.Switch, order.Force, order.Drain, order.Reset} {
			request := order.Request{Action: action, Group: g.Name(), Cluster: "eu", Term: g.Status().Term}
			_ = r.Order(time.Unix(1_800_000_100, 0), request)
			_ = r.Progress(r.now, request)
		}
	}
	r.pass(2 * time.Second)
}

func TestAStoreOfFormat1StillOpens(t *testing.T) {
	var file, again any
	d := decoded[Document](t, golden(t))
	if json.Unmarshal(golden(t), &file) != nil || json.Unmarshal(encoded(t, d), &again) != nil || !reflect.DeepEqual(file, again) {
		t.Errorf("a field was lost or added: %s", encoded(t, d))
	}

	r := newLeader(t)
	r.pass(3 * time.Second)
	payments := r.verdicts["payments"]
	if r.Node().Self() != "eu/0a1b2c3d4e5f" || payments.Term != 5 || payments.Actions.DestroyBeforeCreate != contract.Park || !strings.Contains(payments.Reason, "switched it to us") {
		t.Errorf("%s did not carry its handover on: %+v", r.Node().Self(), payments)
	}
	if _, has := r.verdicts["reports"]; has || !r.Node().View(seat.Seat{Group: "reports"}).Mine {
		t.Error("the pinned seat of a deleted group was not kept, or has a verdict")
	}
}

func TestADamagedStoreIsRefusedWithItsCause(t *testing.T) {
	for _, c := range []struct{ old, damaged, cause string }{
		{`"version": 1`, `"version": 2`, "it has format 2, and this release reads format 1"},
		{`"version": 1,`, ``, "it has format 0"},
		{`"body"`, `"bod"`, "it is empty"},
		{`"writes": 12,`, `"writes": 12`, "invalid character"},
		{`"self": "eu/0a1b2c3d4e5f",`, ``, "it does not say whose it is"},
		{`"tried": "eu/`, `"tried": "eu//`, "a set of voters is malformed"},
		{`"term": 5, "holder"`, `"term": 4, "holder"`, "a record's terms are out of order"},
		{`"hold": 42800000000`, `"hold": -1`, "a duration is out of range"},
		{`"key": "reports"`, `"key": "other"`, `it holds a seat of "reports" and lacks that group's rules`},
		{`"action": "Force"`, `"action": "Explode"`, "an order is malformed"},
	} {
		data := strings.Replace(string(golden(t)), c.old, c.damaged, 1)
		if _, err := Decode[Document]([]byte(data)); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("with %s for %s: got %v, want %q", c.damaged, c.old, err, c.cause)
		}
	}
}

func TestV4_AReplyLeavesOnlyOnceItsVoteIsStored(t *testing.T) {
	r := newLeader(t)
	vote := seat.Op{Seat: seat.Seat{Group: "new"}, Kind: seat.Vote, Term: 1, Sets: "us/1"}
	if err := r.Handle(r.now, "us", seat.Request{From: "us/1", Ops: []seat.Op{vote}}, 99); err != nil {
		t.Fatal(err)
	}
	granted := func(w Work) bool {
		for _, reply := range w.Replies {
			if reply.Token == 99 {
				return reply.Reply.Answers[0].Granted
			}
		}
		return false
	}
	w := r.Step(r.now, time.Time{})
	if granted(w) || w.Save == nil {
		t.Fatalf("before the write: %+v", w)
	}
	r.Saved(w.Save)
	if w = r.Step(r.now, time.Time{}); !granted(w) {
		t.Fatalf("after the write: %+v", w)
	}
}

func TestH5_OnlyAListReadAfterTheWriteSaysWhoMustConfirm(t *testing.T) {
	r := newLeader(t)
	tenure, write := handover.Tenure{Holder: "eu/1", Since: 1}, r.Node().Stored()
	r.SetReplicas(write-1, nil)
	if r.confirmed(tenure, write) {
		t.Fatal("a replica may have registered, and read the store, since that list")
	}
	r.SetReplicas(write, []string{"two"})
	r.HandleSync(r.now, SyncMessage{Replica: "two", Dropped: []handover.Tenure{{Holder: "eu/1", Since: 2}}})
	if r.confirmed(tenure, write) {
		t.Fatal("another tenure was confirmed")
	}
	r.HandleSync(r.now, SyncMessage{Replica: "two", Dropped: []handover.Tenure{tenure}})
	if !r.confirmed(tenure, write) {
		t.Fatal("it is not confirmed")
	}
}

// The release before this one adds "reads" to a call, and switches to a binary format if the other side does too.
func TestACallThatOffersAnotherFormatIsReadAndTheOfferIsNotReturned(t *testing.T) {
	request := decoded[seat.Request](t, []byte(`{"version":1,"reads":2,"body":{"from":"us/1"}}`))
	if got := string(encoded(t, request)); got != `{"version":1,"body":{"from":"us/1"}}` {
		t.Errorf("it is written as %s", got)
	}
	if _, err := Decode[seat.Request]([]byte("\x02\x00\x04us/1")); err == nil {
		t.Error("a binary call was not refused, so its sender would not fall back")
	}
}
