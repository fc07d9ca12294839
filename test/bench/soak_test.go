package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/baton-k8s/baton/test/sandbox"
)

// BenchmarkSoak moves ten groups to and fro, by orders and by partitions, while no
// process restarts. It compares the second quarter of its samples with the last.
func BenchmarkSoak(b *testing.B) {
	s := newScene(b)
	groups := numbered("team", 10)
	s.addGroups(groups, "ttl: 6s", "stopTimeout: 2s")
	s.deployEverywhere(groups, 0, 3*len(groups))
	s.awaitAllKnown(groups, 3*len(groups))
	s.neverTwice(groups[0])

	samples := map[string][]float64{}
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
		time.Sleep(5 * time.Second)
		for _, metric := range []string{"process_resident_memory_bytes", "go_goroutines"} {
			samples[metric] = append(samples[metric], slices.Max(s.usage(metric)))
		}
	}
	judge := func(what, unit string, samples []float64, scale float64) {
		quarter := len(samples) / 4
		early, late := slices.Max(samples[quarter:2*quarter]), slices.Max(samples[len(samples)-quarter:])
		record(b, within(fmt.Sprintf("Soak, %d min and %d moves: %s, late against early", *minutes, moves, what), unit, late/scale, early/scale, 1.1))
	}
	judge("memory", "MiB", samples["process_resident_memory_bytes"], mebibyte)
	judge("goroutines", "goroutines", samples["go_goroutines"], 1)
}
