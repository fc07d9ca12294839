package ledger

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// maxQuiet is how long a process may write nothing and still count as running.
const maxQuiet = time.Second

// Runs lists the processes of one workload.
type Runs []Run

func (runs Runs) where(keep func(Run) bool) Runs {
	return slices.DeleteFunc(slices.Clone(runs), func(r Run) bool { return !keep(r) })
}

// In keeps the runs in a cluster.
func (runs Runs) In(cluster string) Runs {
	return runs.where(func(r Run) bool { return r.Cluster == cluster })
}

// StartedAfter keeps the runs that began after a time: the starts and restarts since then.
func (runs Runs) StartedAfter(t time.Time) Runs {
	return runs.where(func(r Run) bool { return r.First.At.After(t) })
}

// WroteAfter keeps the runs that were alive after a time.
func (runs Runs) WroteAfter(t time.Time) Runs {
	return runs.where(func(r Run) bool { return r.Last.At.After(t) })
}

// Running keeps the runs that are alive now.
func (runs Runs) Running() Runs { return runs.WroteAfter(time.Now().Add(-maxQuiet)) }

// Clusters names the runs' clusters, sorted.
func (runs Runs) Clusters() []string {
	var names []string
	for _, r := range runs {
		names = append(names, r.Cluster)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// First returns the earliest line, or the zero one.
func (runs Runs) First() Line {
	if len(runs) == 0 {
		return Line{}
	}
	return slices.MinFunc(runs, func(a, b Run) int { return a.First.At.Compare(b.First.At) }).First
}

// Last returns the latest line, or the zero one.
func (runs Runs) Last() Line {
	if len(runs) == 0 {
		return Line{}
	}
	return slices.MaxFunc(runs, func(a, b Run) int { return a.Last.At.Compare(b.Last.At) }).Last
}

// Overlap reports whether processes ever ran in two clusters at once, and the
// longest time that a pair did. A process runs from its first line to its last,
// so one that wrote a single line can overlap for no time at all.
func (runs Runs) Overlap() (longest time.Duration, found bool) {
	for _, a := range runs {
		for _, b := range runs {
			if a.Cluster != b.Cluster && !b.First.At.Before(a.First.At) && !b.First.At.After(a.Last.At) {
				longest, found = max(longest, min(a.Last.At.Sub(b.First.At), b.Last.At.Sub(b.First.At))), true
			}
		}
	}
	return longest, found
}

func (runs Runs) String() string {
	const clock = "15:04:05.000"
	var out strings.Builder
	for _, r := range runs {
		fmt.Fprintf(&out, "\n  %s %s, pid %d: %s to %s, %d SIGTERM", r.Cluster, r.Pod, r.PID, r.First.At.Format(clock), r.Last.At.Format(clock), len(r.SIGTERMs))
	}
	return out.String()
}
