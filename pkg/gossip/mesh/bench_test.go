package mesh

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/baton-k8s/baton/test/meshtest"
)

// BenchmarkBlackHole reports how much slower calls to one member get while another is a black
// hole that has calls and state waiting for it.
func BenchmarkBlackHole(b *testing.B) {
	f := newFleetOn(b, loopback{}, "a", "b", "c")
	a := f.startLeader("a")
	f.startLeader("b")
	f.startLeader("c")
	a.waitListed("b", "c")
	calls := func() time.Duration {
		start := time.Now()
		for range 5000 {
			_, err := a.callText("b", "echo", "")
			check(b, err)
		}
		return time.Since(start)
	}
	var whole, holed time.Duration
	for b.Loop() {
		f.isolate("c", faults{})
		whole += calls()
		f.isolate("c", faults{Cut: true})
		a.publish(values("x", time.Now().String()))
		for range maxRequests {
			go func() { _, _ = a.callWithin(time.Second, "c", "echo", "") }()
		}
		holed += calls()
	}
	b.ReportMetric(float64(holed)/float64(whole), "ratio")
}

// BenchmarkSpread times one change from its Publish until every member has it.
func BenchmarkSpread(b *testing.B) {
	for _, size := range []int{3, 20} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			f := newFleetOn(b, loopback{})
			var replicas []*replica
			var members []Peer
			for i := range size {
				name, dir := "m"+strconv.Itoa(i), b.TempDir()
				ca := meshtest.NewCA(name)
				check(b, ca.Issue(name).Write(dir))
				r := f.startReplica(Config{IdentityDir: dir})
				replicas, members = append(replicas, r), append(members, Peer{name, r.addr(), ca.Bundle()})
			}
			for _, r := range replicas {
				check(b, r.SetMembers(members))
			}
			for _, r := range replicas {
				r.Lead()
				r.publish(nil)
			}
			for _, r := range replicas {
				for _, other := range replicas {
					if other != r {
						r.waitListed(other.name)
						r.waitState(other.name)
					}
				}
			}
			for n := 0; b.Loop(); n++ {
				want := strconv.Itoa(n)
				replicas[0].publish(values("x", want))
				for _, r := range replicas[1:] {
					for locked(r, func() bool { return r.state["m0"]["x"] != want }) {
						runtime.Gosched()
					}
				}
			}
		})
	}
}
