package mesh

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestCallsCarryTheSenderTheBodyAndTheError(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.startLeader("a"), f.startLeader("b")
		a.waitAnswer(b)
		a.waitAnswer(a)

		const kind = "a/b?c=d&e \r\nf%"
		body := strings.Repeat("x", MaxCall)
		if got, err := a.callText("b", kind, body); got != body || !slices.Contains(b.called(), "a "+kind) {
			t.Errorf("the largest call gave %d bytes and %v, and b saw %q", len(got), err, b.called())
		}
		_, err := a.callText("b", "fail", "no vote")
		if err == nil || err.Error() != "call to b: no vote" {
			t.Errorf("got %v, want the handler's error", err)
		}
		_, err = a.callText("b", "echo", body+"x")
		wantError(t, err, "too large", "20971520")
		_, err = a.callText("b", strings.Repeat("k", MaxKind+1), "")
		wantError(t, err, "kind is too large")
		_, err = a.callText("b", "huge", "")
		wantError(t, err, "reply is too large")
		_, err = a.callText("c", "echo", "")
		wantError(t, err, "not in the fleet")
	})
}

func TestASlowHandlerIsNotTakenForADeadConnection(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.start("a"), f.startLeader("b")
		a.waitAnswer(b)
		_, err := a.callText("b", "sleep", (2 * deadTicks * monitorTick).String())
		check(t, err)
	})
}

func TestACallThatTimesOutLeavesNoLaterCallOnTheDeadConnection(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.start("a"), f.startLeader("b")
		a.waitAnswer(b)
		f.path("a", "b").CutOpen()
		if _, err := a.callWithin(200*time.Millisecond, "b", "echo", ""); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v, want a timeout", err)
		}
		if r := a.Reachability()["b"]; r.OK || r.Err == "" || a.metric("baton_mesh_peer_reachable", "b") != 0 {
			t.Errorf("after a timeout, the reach is %+v", r)
		}
		_, err := a.callText("b", "echo", "")
		check(t, err)
		if r := a.Reachability()["b"]; !r.OK || a.metric("baton_mesh_peer_reachable", "b") != 1 {
			t.Errorf("after an answer, the reach is %+v", r)
		}
	})
}

func TestACallWithALongDeadlineFailsWhenItsConnectionIsSilent(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.start("a"), f.startLeader("b")
		a.waitAnswer(b)
		f.path("a", "b").CutOpen()
		start := time.Now()
		if _, err := a.callText("b", "echo", ""); !errors.Is(err, errSilent) {
			t.Errorf("got %v, want %v", err, errSilent)
		}
		t.Logf("measured: silent connection closed after %s", time.Since(start))
	})
}

func TestAnOldFailureDoesNotOverruleANewerContact(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.start("a"), f.startLeader("b")
		a.waitAnswer(b)
		done := make(chan error)
		go func() { _, err := a.callText("b", "sleep", "1h"); done <- err }()
		eventually(t, "b is answering", func() bool { return slices.Contains(b.called(), "a sleep") })
		f.path("a", "b").CutOpen()
		a.waitAnswer(b)
		if err := <-done; err == nil || !a.Reachability()["b"].OK {
			t.Errorf("the stuck call ended with %v, and the reach is %+v", err, a.Reachability()["b"])
		}
	})
}

func TestACallerThatAlwaysCancelsStillGetsANewConnection(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.start("a"), f.startLeader("b")
		a.waitAnswer(b)
		f.path("a", "b").CutOpen()
		eventually(t, "a call gets through", func() bool {
			ctx, cancel := context.WithCancel(context.Background())
			time.AfterFunc(50*time.Millisecond, cancel)
			_, err := a.Call(ctx, "b", "echo", nil)
			return err == nil
		})
	})
}

func TestAWaitingCallDoesNotDependOnADialThatFellIntoABlackHole(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a := f.start("a")
		f.startLeader("b")
		path := f.path("a", "b")
		path.SetFaults(faults{Cut: true})
		done := make(chan error)
		go func() { _, err := a.callText("b", "echo", ""); done <- err }()
		eventually(t, "a dials again", func() bool { return path.Accepted() > 1 })
		path.SetFaults(faults{})
		healed := time.Now()
		check(t, <-done)
		t.Logf("measured: call answered %s after a heal", time.Since(healed))
	})
}

func TestABlackHoleSlowsNobodyElseAndItsQueuesAreBounded(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b", "c")
		a, b, c := f.startLeader("a"), f.startLeader("b"), f.startLeader("c")
		a.waitListed("b", "c")
		c.waitState("a", "name", "a")
		f.isolate("c", faults{Cut: true})

		var stuck sync.WaitGroup
		for range maxRequests + 50 {
			stuck.Go(func() { _, _ = a.callText("c", "echo", "") })
		}
		s, _ := a.role()
		for range 10 * maxPackets {
			_, err := s.membership.WriteToAddress([]byte{0}, memberlistAddress("c"))
			check(t, err)
		}
		var state []string
		for round := range 20 {
			state = []string{"name", "a"}
			for group := range 200 {
				state = append(state, "group "+string(rune('A'+group)), strings.Repeat(string(rune('a'+round)), 4<<10))
			}
			a.publish(values(state...))
			_, err := a.callText("b", "echo", "")
			check(t, err)
		}
		b.waitState("a", state...)
		stuck.Wait()
		for _, queue := range []string{queueRequests, queuePacketsOut} {
			if a.metric("baton_mesh_dropped_total", queue) <= 0 {
				t.Errorf("nothing was dropped from %s", queue)
			}
		}
		a.neverSawDead("b")

		c.forget()
		f.isolate("c", faults{})
		c.waitState("a", state...)
		if n := len(c.batchesOf("a")); n > 2 {
			t.Errorf("c caught up in %d batches, want the one that was on its way and one more", n)
		}
	})
}

func TestALargeStateDoesNotHoldUpCalls(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.startLeader("a"), f.startLeader("b")
		b.waitState("a", "name", "a")
		path := f.path("a", "b")
		before := path.Bytes()
		path.SetFaults(faults{CutAfter: 1 << 20}) // Whatever is queued behind the state is stuck.
		large := strings.Repeat("x", 4<<20)
		a.publish(values("large", large))
		eventually(t, "the state is on its way", func() bool { return path.Bytes() > before+1<<16 })
		throughout(time.Second, func() {
			_, err := a.callText("b", "echo", "")
			check(t, err)
		})
		path.SetFaults(faults{})
		b.waitState("a", "name", "a", "large", large)
	})
}

func TestEverythingWorksAt150msAnd5PercentLoss(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b", "c")
		for _, p := range f.paths {
			p.SetFaults(faults{Delay: 75 * time.Millisecond, Loss: 0.05})
		}
		a, b, c := f.startLeader("a"), f.startLeader("b"), f.startLeader("c")
		a.waitListed("b", "c")
		b.waitListed("a", "c")
		large := strings.Repeat("x", 1<<20)
		a.publish(values("large", large))
		throughout(8*time.Second, func() {
			_, err := a.callText("b", "echo", "")
			check(t, err)
		})
		c.waitState("a", "name", "a", "large", large)
		a.neverSawDead("b", "c")
		b.neverSawDead("a", "c")
	})
}

// Otherwise a replica that is short of CPU would start more handshakes than it can finish.
func TestDialsSlowDownWhenManyLinksAreInTrouble(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.start("a"), f.startLeader("b")
		hole := f.newProxy()
		hole.SetFaults(faults{Cut: true})
		const holes = 40
		members := f.members("a")
		for i := range holes {
			members = append(members, Peer{"hole" + strconv.Itoa(i), hole.Addr(), f.cas["b"].Bundle()})
		}
		check(t, a.SetMembers(members))
		start := time.Now()
		a.Lead()
		throughout(3*time.Second, func() { a.waitAnswer(b) })
		if dials, eager := hole.Accepted(), holes*int64(time.Since(start)/hedgeDelay); dials > eager/2 {
			t.Errorf("a dialled %d times, and at full pace it would be %d", dials, eager)
		}
	})
}
