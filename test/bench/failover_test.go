package bench

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/workload"
)

const defaultTTL = 10 * time.Second

// BenchmarkFailover kills the active cluster, again and again, at the default ttl.
func BenchmarkFailover(b *testing.B) {
	const groups = 4
	s := newFleet(b)
	brief, exclusive := numbered("brief", groups), numbered("exclusive", groups)
	all := slices.Concat(brief, exclusive)
	s.addGroups(brief, "strategy: CreateBeforeDestroy")
	s.addGroups(exclusive)
	s.deployEverywhere(all, 0, len(all))

	random := rand.New(rand.NewPCG(1, 0))
	took := map[string][]time.Duration{}
	for kill := range repeats(5) {
		active := s.Clusters()[kill%2]
		standby := s.other(active)
		s.awaitActiveIn(active, all...)
		for _, group := range all {
			s.awaitKnown(standby, group, 1)
			s.must(standby.AwaitPods(s.ctx, group, 0))
		}
		restores := s.expect(standby, "", restored, len(all))
		time.Sleep(2*seat.Round + time.Duration(random.Int64N(int64(seat.Round)))) // Anywhere between two renewals.
		died := time.Now()
		active.Kill()
		for _, r := range restores() {
			kind, _, _ := strings.Cut(r.namespace, "-")
			took[kind] = append(took[kind], r.at.Sub(died))
		}
		s.must(active.Start(s.ctx))
	}
	recordAgainstTarget := func(what string, samples []time.Duration, stop time.Duration) {
		hold := seat.Hold(defaultTTL, stop).Seconds()
		if soonest := slices.Min(samples); soonest < defaultTTL+stop {
			b.Errorf("a standby was restored after %s, when a lease and its stop time might not have ended", soonest)
		}
		record(b, figure{What: what, Unit: "s", Value: slices.Max(samples).Seconds(), Baseline: hold, Target: "hold + 1 s", Limit: hold + 1})
	}
	recordAgainstTarget("Region dies, to standby restored: no stop time, slowest", took["brief"], 0)
	recordAgainstTarget("Region dies, to standby restored: 30 s grace, slowest", took["exclusive"], workload.DefaultGrace)
}
