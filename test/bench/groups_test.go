package bench

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/verdictrpc"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/sandbox"
)

// BenchmarkManyGroups kills the active of one group, and then of 1,000.
func BenchmarkManyGroups(b *testing.B) {
	one, many := decideGroups(b, 1), decideGroups(b, 1000)
	record(b, figure{
		What: "1,000 groups fail over: last renewal to the last verdict", Unit: "s", Value: many.Seconds(), Baseline: one.Seconds(),
		Target: "+3 s", Limit: one.Seconds() + 3,
	})
}

// decideGroups times a failover from the active's last renewal, as the moment of
// its death within a round would otherwise move the figure by up to a second.
func decideGroups(b *testing.B, groups int) time.Duration {
	b.Helper()
	ctx := b.Context()
	s := sandbox.New(b, sandbox.Options{Clusters: []string{"eu", "us"}, Witnesses: []string{"witness"}})
	defer s.Stop()
	eu, us := s.Cluster("eu"), s.Cluster("us")
	createEmptyGroups(b, s, groups, func(int) []v1alpha1.MemberName { return nil })
	awaitMoves(b, eu, groups, 1)
	awaitMoves(b, us, groups, 1)
	time.Sleep(2 * seat.Round)
	before := renewals(b, eu.Replicas()...)

	leader, err := us.Leader(ctx)
	if err != nil {
		b.Fatal(err)
	}
	running := followRunning(b, leader)
	eu.Kill()
	var first, last time.Time
	if err := host.Wait(ctx, "the failover", func(context.Context) error {
		var count int
		if count, first, last = running(); count < groups {
			return fmt.Errorf("%d of %d groups run in us", count, groups)
		}
		return nil
	}); err != nil {
		b.Fatal(err)
	}

	renewed := last
	for _, g := range awaitMoves(b, us, groups, 2) {
		if began := g.Status.History[0].Outcome.BeganAt.Time; began.Before(renewed) {
			renewed = began
		}
	}
	b.Logf("%d groups: the first ran after %s, the last after %s, and status said so after %s", groups, first.Sub(renewed), last.Sub(renewed), time.Since(renewed))
	time.Sleep(2 * seat.Round)
	after := renewals(b, us.Replicas()...)
	if groups > 1 {
		record(b, figure{What: "1,000 groups fail over: longest gap between renewals, at most", Unit: "s", Value: max(before.Longest, after.Longest)})
	}
	return last.Sub(renewed)
}

// createEmptyGroups gives every cluster so many groups, with the defaults and no workloads.
func createEmptyGroups(b *testing.B, s *sandbox.Sandbox, groups int, clusters func(group int) []v1alpha1.MemberName) {
	b.Helper()
	var creating errgroup.Group
	creating.SetLimit(4)
	for i := range groups {
		for _, c := range s.Clusters() {
			creating.Go(func() error {
				return c.Client.Create(b.Context(), &v1alpha1.FailoverGroup{
					ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("group-%04d", i)},
					Spec:       v1alpha1.FailoverGroupSpec{Namespaces: []string{"default"}, Clusters: clusters(i)},
				})
			})
		}
	}
	if err := creating.Wait(); err != nil {
		b.Fatal(err)
	}
}

// awaitMoves waits until a cluster's status shows each group's move of that number as complete. It fails on a later move.
func awaitMoves(b *testing.B, c *sandbox.Cluster, groups int, number int64) []v1alpha1.FailoverGroup {
	b.Helper()
	done := func(g *v1alpha1.FailoverGroup) error {
		switch history := g.Status.History; {
		case len(history) > 0 && history[0].Number > number:
			b.Fatalf("%s moved for no reason: %+v", g.Name, history[0])
		case len(history) == 0 || history[0].Number < number || !history[0].Outcome.Complete:
			return fmt.Errorf("%s is %q in %s: %s", g.Name, g.Status.Phase, c.Name, g.Status.Blocked)
		}
		return nil
	}
	all := make([]v1alpha1.FailoverGroup, groups)
	for i := range all { // One at a time, as each list of them all would take the API server a second.
		if err := host.Wait(b.Context(), "a move", func(ctx context.Context) error {
			if err := c.Client.Get(ctx, client.ObjectKey{Name: fmt.Sprintf("group-%04d", i)}, &all[i]); err != nil {
				return err
			}
			return done(&all[i])
		}); err != nil {
			b.Fatal(err)
		}
	}
	return all
}

// followRunning listens to a replica's verdicts as its webhook does. What it returns
// says how many groups have been told to run, and when the first and the last were.
func followRunning(b *testing.B, r *sandbox.Replica) func() (count int, first, last time.Time) {
	b.Helper()
	var mu sync.Mutex
	var first, last time.Time
	running := map[string]bool{}
	verdicts := verdictrpc.NewClient("http://"+r.VerdictPort.Addr(), slog.New(slog.DiscardHandler))
	go verdicts.Run(b.Context(), func(change verdictrpc.Change) {
		mu.Lock()
		defer mu.Unlock()
		for _, name := range change.Groups {
			if v, _ := verdicts.Verdict(name); v.Actions.DestroyBeforeCreate == contract.Run && !running[name] {
				if running[name], last = true, time.Now(); first.IsZero() {
					first = last
				}
			}
		}
	})
	return func() (int, time.Time, time.Time) {
		mu.Lock()
		defer mu.Unlock()
		return len(running), first, last
	}
}
