package seat

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

const (
	a, b     MemberID = "a/1", "b/1"
	someSets Sets     = "a/1,b/1,v/1"
	someHold          = 10 * time.Second
)

var first = Seat{Group: "g"}

// testVoter is one voter, whose store takes each write at once.
type testVoter struct {
	*Node
	t     *testing.T
	now   clock.Time
	store State
	seat  Seat
}

func newTestVoter(t *testing.T) *testVoter {
	v := &testVoter{t: t, now: clock.Time(time.Hour), seat: first}
	v.start("uid")
	v.wait(warmUp)
	return v
}

func (v *testVoter) start(uid string) {
	v.Node = NewNode("v", rand.New(rand.NewPCG(uint64(v.now), v.store.Writes)))
	v.Lead(v.now, uid, v.store)
	v.SetLease(never)
	v.save()
}

func (v *testVoter) save() {
	if s, ok := v.Snapshot(v.now); ok {
		v.store = s
		v.Saved(s)
	}
}

func (v *testVoter) wait(d time.Duration) { v.now = v.now.Add(d) }

func (v *testVoter) ask(from MemberID, op Op) Answer {
	v.t.Helper()
	op.Seat = v.seat
	reply, _, err := v.Handle(v.now, from.Name(), Request{From: from, Ops: []Op{op}})
	if err != nil {
		v.t.Fatal(err)
	}
	v.save()
	return reply.Answers[0]
}

func (v *testVoter) grants(from MemberID, op Op) {
	v.t.Helper()
	if answer := v.ask(from, op); !answer.Granted {
		v.t.Fatalf("%s was refused %+v: %+v", from, op, answer)
	}
}

func (v *testVoter) refuses(from MemberID, op Op) {
	v.t.Helper()
	if answer := v.ask(from, op); answer.Granted {
		v.t.Fatalf("%s was granted %+v: %+v", from, op, answer)
	}
}

func won(holder MemberID, term uint64) Base {
	return Base{Term: term, Holder: holder, Sets: someSets, Since: term}
}

func voteFor(term uint64, base Base) Op {
	return Op{Kind: Vote, Term: term, Base: base, Sets: someSets}
}

func renewal(holder MemberID, term uint64) Op {
	return Op{Kind: Renew, Base: won(holder, term), Hold: someHold}
}

func probe(op Op) Op {
	op.Probe = true
	return op
}

// held is a voter that has just renewed a's term 2.
func held(t *testing.T) *testVoter {
	v := newTestVoter(t)
	v.grants(a, renewal(a, 2))
	return v
}

func TestV1_ATermGetsOneVoteWhichReservesNoTime(t *testing.T) {
	v := newTestVoter(t)
	v.grants(a, voteFor(1, Base{}))
	v.refuses(b, voteFor(1, Base{}))
	v.grants(b, voteFor(2, Base{}))
}

func TestV1_OnlyTheHolderGetsAVoteUntilTheHoldIsOver(t *testing.T) {
	v := held(t)
	v.wait(someHold - 1)
	v.refuses(b, voteFor(3, won(a, 2)))
	v.grants(a, voteFor(3, won(a, 2)))
	v.wait(1)
	v.grants(b, voteFor(4, won(a, 2)))
}

func TestV1_ACandidateMustKnowTheLatestBase(t *testing.T) {
	v := held(t)
	v.wait(someHold)
	v.refuses(b, voteFor(9, won(b, 1)))
	v.grants(b, voteFor(9, won(a, 2)))
}

func TestV2_ANewHolderRenewsOnlyAfterTheHoldAndAtNoOlderTerm(t *testing.T) {
	v := held(t)
	v.refuses(b, renewal(b, 3))
	v.wait(someHold)
	v.refuses(b, renewal(b, 1))
	v.grants(b, renewal(b, 3))
}

func TestV2_AVoterThatBackedTheLoserRenewsTheWinner(t *testing.T) {
	v := newTestVoter(t)
	v.grants(b, voteFor(1, Base{}))
	v.grants(a, renewal(a, 1))
}

func TestV2_TheOldTermRenewsUntilTheNewOneDoes(t *testing.T) {
	v := held(t)
	v.grants(a, voteFor(3, won(a, 2)))
	v.grants(a, renewal(a, 2))
	v.grants(a, renewal(a, 3))
	v.refuses(a, renewal(a, 2))
}

func TestV2_AShorterHoldShortensNothing(t *testing.T) {
	v, short := held(t), renewal(a, 2)
	short.Hold = time.Second
	if answer := v.ask(a, short); answer.Left != someHold || answer.Record.Hold != someHold {
		t.Fatalf("got %+v", answer)
	}
}

func TestV3_AReleaseFreesTheSeatAndEndsTheTermForGood(t *testing.T) {
	v := held(t)
	v.refuses(b, Op{Kind: Release, Term: 2})
	v.refuses(a, Op{Kind: Release, Term: 1})
	v.refuses(b, voteFor(3, won(a, 2)))
	v.grants(a, Op{Kind: Release, Term: 2})
	v.refuses(a, renewal(a, 2))
	v.grants(b, voteFor(3, won(a, 2)))
}

func TestV4_AGrantWaitsForItsWriteAndAPlainRenewalHasNone(t *testing.T) {
	v, op := newTestVoter(t), renewal(a, 1)
	op.Seat = first
	request := Request{From: a, Ops: []Op{op}}
	for range 2 { // The second changes nothing, but rests on the first one's write.
		if _, write, _ := v.Handle(v.now, "a", request); write <= v.Stored() {
			t.Fatalf("the grant waits for write %d, and %d is stored", write, v.Stored())
		}
	}
	v.save()
	_, write, _ := v.Handle(v.now, "a", request)
	if _, dirty := v.Snapshot(v.now); write > v.Stored() || dirty {
		t.Fatal("a plain renewal needs a write")
	}
}

func TestV5_AVoterThatStartsWaitsOutEveryHold(t *testing.T) {
	v := held(t)
	v.wait(time.Hour)
	v.start("uid")
	v.wait(someHold - 1)
	v.refuses(b, voteFor(3, won(a, 2)))
	v.wait(1)
	v.grants(b, voteFor(3, won(a, 2)))
}

func TestV6_AProbeChangesNothing(t *testing.T) {
	v := held(t)
	v.wait(someHold)
	before := v.ask(b, Op{Kind: Look})
	v.grants(a, probe(renewal(a, 2)))
	v.grants(b, probe(voteFor(3, won(a, 2))))
	if after := v.ask(b, Op{Kind: Look}); after != before || after.Record.Base != won(a, 2) {
		t.Fatalf("it went from %+v to %+v", before, after)
	}
}

func TestV7_ARevokedTermEndsButItsHoldRunsOut(t *testing.T) {
	v := held(t)
	v.grants(a, Op{Kind: Revoke, Term: 2})
	v.refuses(a, renewal(a, 2))
	v.refuses(b, voteFor(3, won(a, 2)))
	v.wait(someHold)
	v.grants(b, voteFor(3, won(a, 2)))
}

func TestV8_AVoterFillsNoSeatBeyondItsMaxActiveButEvictsNobody(t *testing.T) {
	v := newTestVoter(t)
	v.seat.Index = 1
	v.grants(a, renewal(a, 1))
	v.SetLimit("g", 1)
	v.grants(a, renewal(a, 1))
	v.grants(a, voteFor(2, won(a, 1)))
	v.wait(someHold)
	v.refuses(b, voteFor(3, won(a, 1)))
	v.SetLimit("g", 2)
	v.grants(b, voteFor(3, won(a, 1)))
}

func TestV9_AFullVoterTakesOnNoSeatAndServesThoseThatItHas(t *testing.T) {
	v := newTestVoter(t)
	v.grants(a, renewal(a, 1))
	fill := Request{From: b}
	for i := range MaxRecords + 5 {
		op := renewal(b, 1)
		op.Seat.Group = fmt.Sprintf("other-%05d", i)
		fill.Ops = append(fill.Ops, op)
	}
	if _, _, err := v.Handle(v.now, "b", fill); err != nil {
		t.Fatal(err)
	}
	if v.save(); len(v.store.Records) != MaxRecords {
		t.Fatalf("it stored %d records", len(v.store.Records))
	}
	v.start("uid")
	v.wait(someHold)
	v.grants(b, voteFor(2, won(a, 1)))
	v.seat.Group = "new"
	v.refuses(b, Op{Kind: Vote, Term: 1, Sets: someSets})
}

func TestC4_AFirstVoteMustNameEverySetTriedBefore(t *testing.T) {
	v := newTestVoter(t)
	v.grants(a, Op{Kind: Vote, Term: 1, Sets: "a/1,v/1"})
	v.refuses(b, Op{Kind: Vote, Term: 2, Sets: "b/1,v/1"})
	v.grants(b, Op{Kind: Vote, Term: 2, Sets: "a/1,v/1 b/1,v/1"})
}

func TestP1_APinOutlastsTheHoldARestartAndALateRenewal(t *testing.T) {
	v, pin, force := held(t), renewal(a, 2), voteFor(3, won(a, 2))
	pin.Pin, force.Force = true, true
	v.grants(a, pin)
	v.grants(a, renewal(a, 2))
	v.start("uid")
	v.wait(time.Hour)
	v.refuses(b, voteFor(3, won(a, 2)))
	v.grants(b, force)
}

func TestS1_OnlyALeaderWithAValidLeaseAnswersOrWrites(t *testing.T) {
	v := newTestVoter(t)
	v.RequestWrite()
	v.SetLease(v.now)
	_, _, err := v.Handle(v.now, "a", Request{From: a})
	if _, wrote := v.Snapshot(v.now); !errors.Is(err, ErrNotLeader) || wrote {
		t.Fatalf("it answered with %v, and wrote: %t", err, wrote)
	}
}

func TestARequestInAnothersNameIsRefused(t *testing.T) {
	v := newTestVoter(t)
	if _, _, err := v.Handle(v.now, "b", Request{From: a}); !errors.Is(err, ErrImpostor) {
		t.Fatalf("got %v", err)
	}
}

func TestC5_AStoreThatWentBackBecomesANewVoter(t *testing.T) {
	// Each case starts from a snapshot, after which the store made the write that is seen.
	for name, c := range map[string]struct {
		happen func(v *testVoter, seen Memory)
		isNew  bool
	}{
		"it is shown a write that it lacks": {isNew: true, happen: func(v *testVoter, seen Memory) {
			v.start("uid")
			v.show(seen)
		}},
		"it has since written past that count": {isNew: true, happen: func(v *testVoter, seen Memory) {
			v.start("uid")
			for range 5 {
				v.RequestWrite()
				v.save()
			}
			v.show(seen)
		}},
		"it is shown that its id was retired": {isNew: true, happen: func(v *testVoter, seen Memory) {
			v.start("uid")
			v.show(Memory{Member: "v/2", Retired: Set(seen.Member)})
		}},
		"it is a copy in a new object":       {isNew: true, happen: func(v *testVoter, _ Memory) { v.start("another") }},
		"its leader remembers a later write": {isNew: true, happen: func(v *testVoter, _ Memory) { v.Lead(v.now, "uid", v.store) }},
		"but not if it has the write": {happen: func(v *testVoter, seen Memory) {
			v.RequestWrite()
			v.save()
			v.start("uid")
			v.show(seen)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			v := newTestVoter(t)
			snapshot := v.store
			v.grants(a, renewal(a, 1))
			seen := Memory{Member: v.Self(), Mark: v.Stamp(Reply{}).Mark}
			v.store = snapshot
			c.happen(v, seen)
			if isNew := v.Self() != seen.Member; isNew != c.isNew {
				t.Fatalf("it was %s, and is %s", seen.Member, v.Self())
			}
		})
	}
}

func (v *testVoter) show(seen Memory) {
	v.t.Helper()
	if _, _, err := v.Handle(v.now, "a", Request{From: a, Seen: seen}); err != nil {
		v.t.Fatal(err)
	}
}

func TestC5_AStartingVoterLetsNobodyBeginUntilOthersCouldCheckItsStore(t *testing.T) {
	v := newTestVoter(t)
	v.SetVoters([]string{"a", "b", "v"})
	v.Lead(v.now, "uid", v.store)
	v.SetLease(never)
	v.refuses(b, voteFor(1, Base{}))
	v.refuses(b, probe(renewal(b, 1)))
	v.wait(warmUp)
	v.grants(b, voteFor(1, Base{}))
}
