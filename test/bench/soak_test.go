package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/sandbox"
)

// BenchmarkSoak moves ten groups to and fro, by orders and by partitions, while no
// process restarts. It compares the second quarter of its samples with the last. It leaves
// out the programs' files, as the kernel may drop their pages and so hide a leak.
func BenchmarkSoak(b *testing.B) {
	s := newFleet(b)
	groups := numbered("team", 10)
	s.addGroups(groups, "ttl: 6s", "stopTimeout: 2s")
	s.deployEverywhere(groups, 0, 3*len(groups))
	s.awaitAllKnown(groups, 3*len(groups))
	s.forbidOverlap(groups[0])

	var memory, goroutines []float64
	moves := 0
	move := func(from *sandbox.Cluster, planned bool) {
		to := s.other(from)
		for _, group := range groups {
			if s.awaitKnown(to, group, 3); planned {
				s.orderSwitch(group, to)
			}
		}
		if !planned {
			s.Isolate(from)
		}
		s.awaitPhase(to, "Active", groups...)
		s.Heal()
		s.awaitActiveIn(to, groups...)
		moves += len(groups)
	}
	for end := time.Now().Add(time.Duration(*minutes) * time.Minute); time.Now().Before(end) || moves < 16*len(groups); {
		move(s.eu, true)
		move(s.us, false)
		move(s.eu, false)
		move(s.us, true)
		for _, c := range s.Clusters() { // The plugin too keeps only its latest.
			s.must(c.Client.DeleteAllOf(s.ctx, &v1alpha1.FailoverOrder{}))
		}
		time.Sleep(5 * time.Second)
		memory, goroutines = append(memory, s.memory(anonymous)), append(goroutines, slices.Max(s.usage(s.goroutines)))
	}
	recordAgainstTarget := func(what, unit string, samples []float64) {
		quarter := len(samples) / 4
		early, late := slices.Max(samples[quarter:2*quarter]), slices.Max(samples[len(samples)-quarter:])
		record(b, within(fmt.Sprintf("Soak, %d min and %d moves: %s, late against early", *minutes, moves, what), unit, late, early, 1.1))
	}
	recordAgainstTarget("memory", "MiB", memory)
	recordAgainstTarget("goroutines", "goroutines", goroutines)
}

func (s fleet) goroutines(p *sandbox.Process) float64 {
	metrics, err := p.Metrics(s.ctx)
	s.must(err)
	n, found := metrics.Sum("go_goroutines")
	if !found {
		s.b.Fatalf("the metrics of %s lack go_goroutines", p.LogFile)
	}
	return n
}
