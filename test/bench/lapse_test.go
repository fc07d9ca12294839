package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/core/seat"
)

// BenchmarkLapse cuts off an active that runs thousands of exclusive workloads,
// under real controllers. No guard runs, and the pods' grace is the default.
func BenchmarkLapse(b *testing.B) {
	const group, workloads = "shop", 3 * thousand
	s := newFleet(b)
	s.addGroups([]string{group}, "guard: false")
	s.deploy(s.eu, []string{group}, 0, workloads, groupLabels)
	s.deploy(s.us, []string{group}, 0, 1, groupLabels) // Enough to show when it starts.
	s.await("the pods", func() error {
		g, err := s.eu.Group(s.ctx, group)
		if err == nil && (g.Status.Workloads == nil || g.Status.Workloads.Ready < workloads) {
			err = fmt.Errorf("the workloads are %+v", g.Status.Workloads)
		}
		return err
	})
	time.Sleep(2 * seat.Round) // The voters learn the hold from a renewal.

	parks, starts := s.expect(s.eu, group, parked, workloads), s.expect(s.us, group, restored, 1)
	deletions := s.expect(s.eu, group, podGone, workloads)
	cut := time.Now()
	s.Isolate(s.eu)
	waited := last(starts()).Sub(cut).Seconds()
	left, err := s.eu.Pods(s.ctx, group)
	if s.must(err); len(left) > 0 {
		b.Errorf("eu had %d pods when us was restored", len(left))
	}
	record(b, within(fmt.Sprintf("Cut off with %s workloads: all parked, against the voters' wait", count(workloads)), "s", last(parks()).Sub(cut).Seconds(), waited, 1))
	record(b, within("The same: all their pods gone", "s", last(deletions()).Sub(cut).Seconds(), waited, 1))
}
