package seat

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

const ttl = 10 * time.Second

var campaign = LeaseSpec{TTL: ttl, Watch: true, Campaign: true}

// fleet is a few leaders with one clock, and a network that takes no time.
// Package simulation has the rest.
type fleet struct {
	t      *testing.T
	now    clock.Time
	names  []string
	nodes  map[string]*Node
	stores map[string]State
	// down members neither send nor answer, and jammed ones store nothing.
	down, cannotWrite map[string]bool
	// sent has each request that left, answered or not.
	sent []Outgoing
}

func newFleet(t *testing.T, names ...string) *fleet {
	f := &fleet{
		t: t, now: clock.Time(time.Hour), names: names,
		nodes: map[string]*Node{}, stores: map[string]State{}, down: map[string]bool{}, cannotWrite: map[string]bool{},
	}
	for _, name := range names {
		f.wipe(name)
	}
	f.pass(2 * Round)
	return f
}

// decided is a fleet whose first member runs.
func decided(t *testing.T, names ...string) *fleet {
	f := newFleet(t, names...)
	f.nodes[names[0]].SetSpec(first, campaign)
	f.pass(Round)
	f.expect(names[0], true)
	return f
}

func (f *fleet) wipe(name string) {
	n := NewNode(name, rand.New(rand.NewPCG(uint64(f.now), uint64(name[0]))))
	n.SetVoters(f.names)
	n.Lead(f.now, "uid", State{})
	n.SetLease(never)
	f.nodes[name] = n
}

func (f *fleet) save(name string) {
	if f.cannotWrite[name] {
		return
	}
	if s, ok := f.nodes[name].Snapshot(f.now); ok {
		f.stores[name] = s
		f.nodes[name].Saved(s)
	}
}

func (f *fleet) pass(d time.Duration) {
	for end := f.now.Add(d); f.now < end; f.now = f.now.Add(50 * time.Millisecond) {
		for _, name := range f.names {
			f.save(name)
			requests, _ := f.nodes[name].Tick(f.now)
			f.sent = append(f.sent, requests...)
			for _, out := range requests {
				if out.To == name || !f.down[name] && !f.down[out.To] {
					f.deliver(f.nodes[name], out)
				}
			}
		}
	}
}

func (f *fleet) deliver(from *Node, out Outgoing) {
	to := f.nodes[out.To]
	reply, write, err := to.Handle(f.now, from.name, out.Request)
	if f.save(out.To); err == nil && write <= to.Stored() {
		err = from.Replied(f.now, out, to.Stamp(reply))
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) view(name string) View { return f.nodes[name].View(first) }

func (f *fleet) expect(name string, runs bool) {
	f.t.Helper()
	if v := f.view(name); f.now < v.RunUntil != runs {
		f.t.Fatalf("%s should run: %t, and has %+v", name, runs, v)
	}
}

func (f *fleet) asked(match func(Op) bool) bool {
	return slices.ContainsFunc(f.sent, func(out Outgoing) bool { return slices.ContainsFunc(out.Request.Ops, match) })
}

func TestH1_HalfOfTheVotersKeepASeatAndDoNotWinOne(t *testing.T) {
	f := decided(t, "a", "b", "c", "d")
	f.down["c"], f.down["d"] = true, true
	f.pass(2 * ttl)
	f.expect("a", true)

	f.down = map[string]bool{"a": true, "b": true}
	f.nodes["c"].SetSpec(first, campaign)
	f.sent = nil
	f.pass(3 * ttl)
	f.expect("c", false)
	if f.asked(func(op Op) bool { return op.Kind == Vote && !op.Probe }) {
		t.Error("a candidate whose probe failed asked for votes")
	}
	f.down["b"] = false
	f.pass(2 * ttl)
	f.expect("c", true)
}

func TestH1_AWinIsNotUsedUntilItIsStored(t *testing.T) {
	f := decided(t, "a", "b", "c", "d", "e")
	f.down["a"], f.cannotWrite["b"] = true, true
	f.nodes["b"].SetSpec(first, campaign)
	f.pass(3 * ttl)
	if f.expect("b", false); !f.view("b").Winning || f.asked(func(op Op) bool { return op.Kind == Renew && op.Base.Holder.Name() == "b" }) {
		t.Fatalf("b has not won, or has renewed: %+v", f.view("b"))
	}
	f.cannotWrite["b"] = false
	f.pass(Round)
	f.expect("b", true)
}

func TestH2_FewerThanHalfRenewNothing(t *testing.T) {
	f := decided(t, "a", "b", "c")
	f.down["a"] = true
	f.pass(ttl)
	f.expect("a", false)
}

func TestH3_ValidityCountsFromTheSendingWithTheStopTimeThatWasSent(t *testing.T) {
	f := decided(t, "a", "b")
	n := f.nodes["a"]
	sent := f.now.Add(Round)
	requests, _ := n.Tick(sent)
	n.SetSpec(first, LeaseSpec{TTL: ttl, Stop: time.Minute})
	f.now = sent.Add(5 * time.Second)
	for _, out := range requests {
		f.deliver(n, out)
	}
	if v := f.view("a"); v.RunUntil != sent.Add(ttl) || v.StopBy != v.RunUntil {
		t.Fatalf("it may run for %v and stop within %v", v.RunUntil.Sub(sent), v.StopBy.Sub(sent))
	}
}

func TestH4_AHolderWithNoValidityOnlyProbesAndYieldsToANewerBase(t *testing.T) {
	f := decided(t, "a", "b", "c")
	f.down["a"] = true
	f.pass(ttl)
	f.sent = nil
	f.pass(ttl)
	if f.asked(func(op Op) bool { return op.Kind == Renew && !op.Probe }) {
		t.Error("it renewed with no sign of a quorum")
	}
	f.down["a"] = false
	f.pass(2 * Round)
	f.expect("a", true)
	f.nodes["a"].Learn(first, won(b, 9))
	f.expect("a", false)
}

func TestH5_NothingIsReleasedUntilGivingItUpIsStored(t *testing.T) {
	f := decided(t, "a", "b", "c")
	n, release := f.nodes["a"], func(op Op) bool { return op.Kind == Release }
	n.SetSpec(first, LeaseSpec{TTL: ttl})
	f.cannotWrite["a"] = true
	n.Leave(first)
	n.End(f.now, first, Release)
	if f.pass(Round); f.asked(release) {
		t.Fatal("a crash now would bring back a holder that has released its seat")
	}
	f.cannotWrite["a"] = false
	f.pass(2 * ttl)
	f.expect("a", true) // Renewals go on while the pods stop.
	n.End(f.now, first, Release)
	f.nodes["b"].SetSpec(first, campaign)
	f.pass(Round)
	f.expect("a", false)
	f.expect("b", true)
}

func TestH8_ALeavingHolderRunsAgainOnlyUnderANewTenure(t *testing.T) {
	f := decided(t, "a", "b", "c")
	n, old := f.nodes["a"], f.view("a").Base
	n.Leave(first)
	f.nodes["b"].SetSpec(first, campaign)
	f.pass(2 * ttl)
	f.cannotWrite["a"] = true
	n.SetSpec(first, LeaseSpec{TTL: ttl, Retake: true})
	f.pass(Round)
	if v := f.view("a"); !v.Winning || v.RunUntil != 0 {
		t.Fatalf("an earlier leader may have released the seat, and a kept that tenure's validity: %+v", v)
	}
	f.cannotWrite["a"] = false
	f.pass(2 * ttl)
	f.expect("a", true)
	f.expect("b", false)
	if h := f.view("a").Holding; h.Leaving || h.Base.Since <= old.Term || h.FromSince != old.Since {
		t.Fatalf("a holds %+v", h)
	}
}

func TestH8_HalfOfTheVotersDoNotGiveASeatBack(t *testing.T) {
	f := decided(t, "a", "b")
	f.nodes["a"].Leave(first)
	f.pass(Round)
	f.wipe("b")
	f.nodes["a"].SetSpec(first, LeaseSpec{TTL: ttl, Retake: true})
	f.pass(ttl)
	if v := f.view("a"); !v.Holding.Leaving {
		t.Fatalf("a took the seat back on its own vote: %+v", v)
	}
}

func TestH6_AHolderThatAVoterRefusesWinsAHigherTermWithoutABreak(t *testing.T) {
	f := decided(t, "a", "b", "c")
	f.down["c"] = true
	f.pass(2 * ttl)
	c := f.nodes["c"]
	if _, _, err := c.Handle(f.now, "b", Request{From: b, Ops: []Op{{Seat: first, Kind: Vote, Term: 5, Base: f.view("a").Base, Sets: someSets}}}); err != nil {
		t.Fatal(err)
	}
	f.down["c"] = false
	f.pass(4 * Round)
	f.down["b"] = true
	f.pass(2 * ttl)
	if f.expect("a", true); f.view("a").Base.Since != 1 {
		t.Fatalf("its tenure was broken: %+v", f.view("a"))
	}
}

func TestH7_OneRequestToEachVoterCarriesEverySeat(t *testing.T) {
	f := newFleet(t, "a", "b", "c")
	for _, group := range []string{"x", "y", "z"} {
		f.nodes["a"].SetSpec(Seat{Group: group}, campaign)
	}
	f.pass(2 * Round)
	f.sent = nil
	f.pass(Round)
	sent := slices.DeleteFunc(f.sent, func(out Outgoing) bool { return out.Request.From.Name() != "a" })
	if len(sent) != 3 || slices.ContainsFunc(sent, func(out Outgoing) bool { return len(out.Request.Ops) != 3 }) {
		t.Fatalf("a round was %+v", sent)
	}
}

func TestS4_ARemainingLeaseCountsFromTheQuestionLessDriftAndOnlyForItsTenure(t *testing.T) {
	f := decided(t, "a", "b")
	follower := NewNode("a", rand.New(rand.NewPCG(1, 1)))
	follower.Follow("uid", f.stores["a"])
	leases := f.nodes["a"].RemainingLeases(f.now, follower.Unrenewed(f.now))
	if len(leases) != 1 {
		t.Fatalf("got the leases %v", leases)
	}
	const asked = clock.Time(time.Minute)
	follower.Tick(asked.Add(20 * time.Second))
	other := leases[0]
	other.Since, other.Run = other.Since+1, time.Hour
	follower.ExtendLeases(asked, append(leases, other))
	if got, want := follower.View(first).RunUntil.Sub(asked), leases[0].Run*98/100; got != want {
		t.Fatalf("it took %v of %v, want %v", got, leases[0].Run, want)
	}
}

func TestC3_OnlyARunningHolderCountsAReplacedVoterAsGone(t *testing.T) {
	f := decided(t, "a", "b")
	f.wipe("a")
	f.nodes["b"].SetSpec(first, campaign)
	f.pass(5 * ttl)
	f.expect("b", false)

	f = decided(t, "a", "b")
	f.wipe("b")
	f.pass(5 * ttl)
	if got, want := f.view("a").Base.Sets, Sets(NewSet(f.nodes["a"].Self(), f.nodes["b"].Self())); got != want {
		t.Fatalf("the voters are %s, want %s", got, want)
	}
}

func TestC4_TheFirstTermNeedsEveryVoter(t *testing.T) {
	f := newFleet(t, "a", "b", "c")
	f.down["c"] = true
	f.nodes["a"].SetSpec(first, campaign)
	f.pass(ttl)
	if f.expect("a", false); !slices.Equal(f.nodes["a"].MissingVoters(f.now, first), []string{"c"}) {
		t.Fatalf("it misses %v", f.nodes["a"].MissingVoters(f.now, first))
	}
}

func TestTheHoldOutlastsTheSlowestHolderOnTheFastestVoter(t *testing.T) {
	for _, span := range [][2]time.Duration{{3 * time.Second, 0}, {ttl, 30 * time.Second}, {ttl, 300 * time.Second}, {10 * time.Minute, 30 * time.Minute}} {
		stopped, freed := (span[0]+span[1]).Seconds()/0.99, Hold(span[0], span[1]).Seconds()/1.01
		if freed-stopped < 1 {
			t.Errorf("with the ttl and stop time %v, pods may live for %.1f s and the seat is free after %.1f s", span, stopped, freed)
		}
	}
}
