package mesh

import (
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/baton-k8s/baton/test/meshtest"
)

func TestAReplicaThatIsNotTheLeaderForwardsEverything(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a1, a2 := f.start("a"), f.start("a")
		f.balance(a2)
		b := f.startLeader("b")
		eventually(t, "b is told that a has no leader", func() bool {
			_, err := b.callText("a", "who", "")
			return errors.Is(err, errNoLeader)
		})

		a1.Lead()
		a2.Forward(a1.addr())
		b.waitAnswer(a1)
		a2.waitAnswer(a1)
		a2.waitAnswer(b)
		a1.waitState("b", "name", "b")
		b.waitListed("a")
		if len(a2.called())+len(a2.batchesOf("b"))+len(a2.history("b")) > 0 {
			t.Error("the replica that is not the leader ran a callback")
		}
	})
}

func TestForwardingNeverLoops(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a1, a2, b := f.start("a"), f.start("a"), f.start("b")
		f.balance(a1)
		a2.Forward(a1.addr())
		for _, leader := range []*replica{a2, a1} {
			a1.Forward(leader.addr())
			eventually(t, "the second hop refuses", func() bool {
				_, err := b.callText("a", "who", "")
				return err != nil && err.Error() == "call to a: no replica is speaking: the replica that answered no longer votes for its cluster"
			})
		}
	})
}

func TestReplicasCallEachOtherWithNoFleetAndNobodyElseCan(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a1, a2 := f.startReplica(Config{IdentityDir: f.dirs["a"]}), f.startReplica(Config{IdentityDir: f.dirs["a"]})
		a2.Forward(a1.addr())
		if got, err := a1.CallReplica(t.Context(), a2.addr(), "who", nil); string(got) != "replica at "+a2.addr() {
			t.Errorf("got %q and %v", got, err)
		}
		_, err := a1.CallReplica(t.Context(), "nowhere", "who", nil)
		wantError(t, err, "not host:port")

		a2.forget()
		sameName := meshtest.NewCA("a").Issue("a")
		if _, err := post(t, a2, &sameName, pathReplica, "a", nil); err == nil {
			t.Error("another key with the same name was let in")
		}
		check(t, a2.SetMembers(f.members("a")))
		b := f.cas["b"].Issue("b")
		for _, from := range []string{"a", "b"} {
			if status, err := post(t, a2, &b, pathReplica, from, nil); status != 403 {
				t.Errorf("b calling as %s got %d and %v", from, status, err)
			}
		}
		if got := a2.called(); len(got) > 0 {
			t.Errorf("the replica was called by %q", got)
		}
	})
}

func TestALeaderChangeKeepsTheMemberAliveAndReplacesStateAtomically(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b", "c")
		a1, a2, b, _ := f.startLeader("a"), f.start("a"), f.startLeader("b"), f.startLeader("c")
		f.balance(a1, a2)
		a2.Forward(a1.addr())
		a1.publish(values("first", "1"))
		b.publish(values("old", "1"))
		b.waitState("a", "name", "a", "first", "1")
		a1.waitState("b", "name", "b", "old", "1")
		b.waitListed("a")

		a1.Forward(a2.addr())
		a2.Lead()
		a2.waitState("b", "name", "b", "old", "1")
		a2.waitAlive(true, "b", "c")
		b.waitAnswer(a2)
		b.waitState("a", "name", "a", "first", "1")
		seen := len(b.batchesOf("a"))
		a2.publish(values("name", "a", "second", "2"))
		b.waitState("a", "name", "a", "second", "2")
		want := map[string][]byte{"name": []byte("a"), "second": []byte("2"), "first": nil}
		if got := b.batchesOf("a")[seen]; !reflect.DeepEqual(got, want) {
			t.Errorf("the new leader's first batch was %q, want %q", got, want)
		}

		// The first leader returns, and must learn what was removed while it was not the leader.
		b.publish(map[string][]byte{"old": nil})
		a2.waitState("b", "name", "b")
		a2.Forward(a1.addr())
		a1.forget()
		a1.Lead()
		a1.publish(nil)
		a1.waitState("b", "name", "b")
		eventually(t, "c's unchanged state is replayed", func() bool { return len(a1.batchesOf("c")) > 0 })
		a1.waitAlive(true, "b", "c")
		b.waitState("a", "name", "a", "first", "1")
		throughout(6*time.Second, func() { b.neverSawDead("a") })
		a1.neverSawDead("b", "c")
	})
}

func TestALeaderThatCrashesKeepsTheMemberAliveWhileItsReplicaWaitsForTheLease(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b", "c")
		a1, a2, b, _ := f.startLeader("a"), f.start("a"), f.startLeader("b"), f.startLeader("c")
		a2.Forward(a1.addr())
		b.waitListed("a", "c")
		f.balance(a2)
		a1.kill()
		s, _ := b.role()
		eventually(t, "memberlist gives a up", func() bool { listed, _ := s.membership.status("a"); return !listed })
		throughout(2*confirmTimeout, func() { b.neverSawDead("a") })
		a2.Lead()
		b.waitAnswer(a2)
		b.neverSawDead("a")
	})
}

func TestARestartAtANewAddressKeepsTheMemberAlive(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.startLeader("a"), f.startLeader("b")
		a.publish(values("old", "1"))
		b.waitState("a", "name", "a", "old", "1")
		b.waitListed("a")
		a.kill()
		f.path("b", "a").CutOpen()
		a = f.startLeader("a")
		b.waitState("a", "name", "a")
		a.waitState("b", "name", "b")
		throughout(6*time.Second, func() { b.neverSawDead("a") })
	})
}

func TestAPeerIsRedialledPastReplicasThatAreFrozenOrCutOff(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		leader, cutOff, b := f.start("a"), f.start("a"), f.start("b")
		leader.Lead()
		hole := f.newProxy()
		hole.SetFaults(faults{Cut: true})
		cutOff.Forward(hole.Addr())
		f.path("b", "a").SetTargets(hole.Addr(), cutOff.addr(), leader.addr())
		b.waitAnswer(leader)
	})
}

func TestOfTwoLeadersPeersSettleOnTheLater(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		old, b := f.startLeader("a"), f.startLeader("b")
		b.waitState("a", "name", "a")
		b.waitAnswer(old)
		later := f.start("a")
		f.balance(old, later)
		later.Lead()
		later.publish(values("later", "1"))
		b.waitState("a", "later", "1")
		b.waitAnswer(later)
		later.waitState("b", "name", "b")
		b.forget()
		throughout(2*time.Second, func() { old.publish(values("name", time.Now().String())) })
		if got := b.batchesOf("a"); slices.ContainsFunc(got, func(m map[string][]byte) bool { return m["name"] != nil }) {
			t.Errorf("the earlier leader got through: %q", got)
		}

		later.Forward(old.addr())
		old.publish(values("name", "again"))
		b.waitState("a", "name", "again")
	})
}

func TestForwardEndsTheCallsThatAreBeingAnswered(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.startLeader("a"), f.start("b")
		done := make(chan error)
		go func() { _, err := b.callText("a", "sleep", "1h"); done <- err }()
		eventually(t, "a is answering", func() bool { return len(a.called()) > 0 })
		a.Forward("")
		wantError(t, <-done, "context canceled")
	})
}
