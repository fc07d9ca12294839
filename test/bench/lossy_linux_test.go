package bench

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/network"
	"github.com/baton-k8s/baton/test/sandbox"
)

// BenchmarkLossyLink runs a fleet whose members are 150 ms apart, and lose 5% of the packets each way.
func BenchmarkLossyLink(b *testing.B) {
	const groups, loss = 100, 0.05
	path, err := network.NewLossyPath(b.Context(), 150*time.Millisecond, loss)
	if errors.Is(err, os.ErrPermission) || errors.Is(err, os.ErrNotExist) {
		b.Skip("it needs root and /dev/net/tun: ", err)
	} else if err != nil {
		b.Fatal(err)
	}
	s := sandbox.New(b, sandbox.Options{Clusters: []string{"eu", "us"}, Witnesses: []string{"witness"}, NoFleet: true})
	s.SetPath(path)
	if err := s.ApplyFleet(b.Context()); err != nil {
		b.Fatal(err)
	}
	createEmptyGroups(b, s, groups, func(group int) []v1alpha1.MemberName {
		return [][]v1alpha1.MemberName{{"eu", "us"}, {"us", "eu"}}[group%2]
	})
	eu, us := s.Cluster("eu"), s.Cluster("us")
	awaitMoves(b, eu, groups, 1)

	time.Sleep(time.Duration(*minutes) * time.Minute)

	var moves int64
	for _, c := range s.Clusters() {
		var list v1alpha1.FailoverGroupList
		if err := c.Client.List(b.Context(), &list); err != nil {
			b.Fatal(err)
		}
		for _, g := range list.Items {
			if len(g.Status.History) == 0 {
				b.Fatalf("%s never heard where %s runs", c.Name, g.Name)
			}
			if latest := g.Status.History[0]; latest.To == c.Name {
				moves += latest.Number - 1
			}
		}
	}
	leases := renewals(b, slices.Concat(eu.Replicas(), us.Replicas())...)
	dropped, carried := path.Dropped.Load(), path.Carried.Load()
	if share := float64(dropped) / float64(dropped+carried); share < loss*0.8 {
		b.Errorf("only %.1f%% of the packets were dropped", 100*share)
	}
	if moves > 0 {
		b.Errorf("%d moves", moves)
	}
	b.Logf("%d of %d packets were dropped", dropped, dropped+carried)
	what := fmt.Sprintf("150 ms and 5%% loss for %d minutes: ", *minutes)
	record(b, atMost(what+"moves", "moves", float64(moves), 0))
	record(b, atMost(what+"lapsed leases", "leases", leases.Lapses, 0))
	record(b, figure{What: what + "longest gap between renewals, at most", Unit: "s", Value: leases.Longest})
}
