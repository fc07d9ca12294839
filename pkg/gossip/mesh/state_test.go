package mesh

import (
	"errors"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestStateGoesWholeOnceAndThenAsDeltas(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.start("a"), f.startLeader("b")
		f.balance(a)
		a.Lead()
		a.waitState("b", "name", "b")
		b.waitListed("a")
		if got := b.batchesOf("a"); len(got) != 0 {
			t.Fatalf("b got %q before a published", got)
		}
		a.publish(nil)
		b.waitState("a")

		value := []byte("1")
		a.publish(map[string][]byte{"x": value, "y": []byte("1"), "empty": {}})
		value[0] = '?'
		b.waitState("a", "x", "1", "y", "1", "empty", "")
		start := time.Now()
		a.publish(map[string][]byte{"x": nil, "y": []byte("1"), "z": []byte("2"), "never": nil})
		b.waitState("a", "y", "1", "z", "2", "empty", "")
		t.Logf("measured: delta seen after %s", time.Since(start))
		want := []map[string][]byte{{}, values("x", "1", "y", "1", "empty", ""), {"x": nil, "z": []byte("2")}}
		if got := b.batchesOf("a"); !reflect.DeepEqual(got, want) {
			t.Errorf("got batches %q, want %q", got, want)
		}
	})
}

func TestNoStateIsSentAtRest(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.startLeader("a"), f.startLeader("b")
		large := strings.Repeat("x", 1<<20)
		a.publish(values("large", large))
		b.waitState("a", "name", "a", "large", large)
		a.waitListed("b")
		b.waitListed("a")
		b.forget()
		before := f.path("a", "b").Bytes()
		throughout(3*time.Second, func() { a.publish(values("large", large)) })
		if sent := f.path("a", "b").Bytes() - before; sent > 32<<10 || len(b.batchesOf("a")) > 0 {
			t.Errorf("at rest, %d bytes and %d batches were sent", sent, len(b.batchesOf("a")))
		} else {
			t.Logf("measured: %d bytes in 3 s at rest", sent)
		}
	})
}

func TestBatchesStayAtomicAndInOrderAcrossBreaks(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.startLeader("a"), f.startLeader("b")
		b.waitState("a", "name", "a")
		b.forget()
		f.path("a", "b").SetFaults(faults{Delay: 5 * time.Millisecond})
		n := 0
		publish := func() {
			n++
			a.publish(map[string][]byte{"x": []byte(strconv.Itoa(n)), "key " + strconv.Itoa(n): {}, "key " + strconv.Itoa(n-1): nil})
		}
		for range 2 {
			for range 300 {
				publish()
				time.Sleep(time.Millisecond)
			}
			f.path("a", "b").CutOpen()
			publish()
			b.waitState("a", "name", "a", "x", strconv.Itoa(n), "key "+strconv.Itoa(n), "")
		}
		last := 0
		for _, changed := range b.batchesOf("a") {
			x, _ := strconv.Atoi(string(changed["x"]))
			gone, told := changed["key "+strconv.Itoa(last)]
			if x < last || changed["key "+strconv.Itoa(x)] == nil || last > 0 && x > last && (!told || gone != nil) {
				t.Fatalf("after %d came %q", last, changed)
			}
			last = x
		}
		if got := len(b.batchesOf("a")); got >= n {
			t.Errorf("%d changes took %d batches", n, got)
		}
	})
}

func TestStateIsNotRelayed(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b", "c")
		f.path("a", "b").SetFaults(faults{Cut: true})
		_, b, c := f.startLeader("a"), f.startLeader("b"), f.startLeader("c")
		c.waitState("a", "name", "a")
		c.publish(values("later", "1"))
		b.waitState("c", "name", "c", "later", "1")
		b.waitListed("a")
		if got := b.batchesOf("a"); len(got) != 0 {
			t.Errorf("b got %q of a, which cannot reach it", got)
		}
	})
}

func TestABatchPastALimitIsRefusedWhole(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.startLeader("a"), f.startLeader("b")
		value := make([]byte, MaxValue+1)
		heavy, many := map[string][]byte{}, map[string][]byte{}
		for i := range MaxState / MaxValue {
			heavy[strconv.Itoa(i)] = value[1:]
		}
		for i := range MaxKeys {
			many[strconv.Itoa(i)] = []byte{}
		}
		for _, changed := range []map[string][]byte{{"v": value}, {strings.Repeat("k", MaxKey+1): {}}, heavy, many} {
			changed["name"] = []byte("spoilt")
			if err := a.Publish(changed, nil); !errors.Is(err, ErrTooLarge) {
				t.Errorf("got %v, want %v", err, ErrTooLarge)
			}
		}
		a.publish(values("x", "1"))
		b.waitState("a", "name", "a", "x", "1")
	})
}

func TestAMemberThatIsNotUrgentStillGetsEachChange(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b", "c")
		a, b, c := f.startLeader("a"), f.startLeader("b"), f.startLeader("c")
		c.waitState("a", "name", "a")
		for _, value := range []string{"1", "2", "3"} {
			check(t, a.Publish(values("x", value), map[string]bool{"b": true}))
			b.waitState("a", "name", "a", "x", value)
		}
		c.waitState("a", "name", "a", "x", "3")
	})
}

func TestABatchThatDoesNotFollowWhatIsHeldIsRefused(t *testing.T) {
	simulate(t, func(t *testing.T) {
		f := newFleet(t, "a", "b")
		a, b := f.start("a"), f.startLeader("b")
		a.waitAnswer(b)
		for _, step := range []struct {
			what                   string
			session, base, version uint64
			status                 int
		}{
			{"a delta before any whole state", 7, 1, 2, statusNeedFullState},
			{"a whole state", 7, 0, 5, 200},
			{"the next delta", 7, 5, 6, 200},
			{"a delta after a gap", 7, 7, 8, statusNeedFullState},
			{"a whole state that was held up", 7, 0, 5, statusNeedFullState},
			{"a delta of another session", 8, 6, 7, statusNeedFullState},
			{"state from a replica that is not the leader", 0, 0, 9, 400},
		} {
			body := batch{step.base, step.version, values("x", step.what)}.encode()
			rep, err := a.send(t.Context(), nil, a.currentPeers()["b"], request{path: pathState, sessionInfo: sessionInfo{session: step.session}, body: body})
			if err != nil || rep.status != step.status {
				t.Errorf("%s: got %d and %v, want %d", step.what, rep.status, err, step.status)
			}
		}
		b.waitState("a", "x", "the next delta")
	})
}
