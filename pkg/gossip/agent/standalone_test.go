package agent

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/gossip/mesh"
	"github.com/baton-k8s/baton/pkg/gossip/store"
	"github.com/baton-k8s/baton/test/meshtest"

	"github.com/baton-k8s/baton/test/network"
)

// faultyStore is a store in memory whose next saves fail with the queued errors.
type faultyStore struct {
	mu     sync.Mutex
	data   []byte
	faults []error
	claims int
}

func (s *faultyStore) Load(context.Context) (store.Snapshot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return store.Snapshot{UID: "uid", Data: s.data}, nil
}

func (s *faultyStore) Claim(ctx context.Context) (store.Snapshot, error) {
	s.mu.Lock()
	s.claims++
	s.mu.Unlock()
	return s.Load(ctx)
}

func (s *faultyStore) Save(_ context.Context, data []byte) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.faults) > 0 {
		err, s.faults = s.faults[0], s.faults[1:]
	} else {
		s.data = data
	}
	return err
}

// runPair runs the members a and b over pipes in memory, with a group that a's policy and b's both place in a.
// It returns b after some time on the test's virtual clock.
func runPair(t *testing.T, storeOfB store.Store) Standalone {
	var wires network.Memory
	var members []Standalone
	f := &v1alpha1.Fleet{}
	for i, name := range []string{"a", "b"} {
		dir, address, ca := t.TempDir(), name+".example.com:7946", meshtest.NewCA(name)
		if err := ca.Issue(name).Write(dir); err != nil {
			t.Fatal(err)
		}
		host := wires.Host(address)
		m, err := NewStandalone(StandaloneConfig{
			Replica: "only", Store: []store.Store{&faultyStore{}, storeOfB}[i], Now: func() clock.Time { return clock.Time(time.Now().UnixNano()) },
			Mesh: mesh.Config{IdentityDir: dir, Listener: host, Dial: host.Dial, Logger: slog.New(slog.DiscardHandler)},
			OnWork: func(r *member.Replica, w member.Work) {
				for _, q := range w.Questions {
					r.SetPlacement(q, placement.Result{Active: []string{"a"}}, nil)
				}
				for _, v := range w.Verdicts {
					r.SetReport(contract.Report{Group: v.Name, Seq: v.Seq})
				}
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		members = append(members, m)
		f.Spec.Members = append(f.Spec.Members, v1alpha1.Member{Name: v1alpha1.MemberName(name), Address: address, CABundle: ca.Bundle()})
	}
	t.Cleanup(func() { time.Sleep(time.Minute) }) // The virtual clock must outlast the mesh's goroutines.
	for _, m := range members {
		m.SetFleet(f)
		m.Update(func(r *member.Replica) {
			r.SetEnforcing(true)
			r.SetGroup(handover.Spec{Name: "g", MaxActive: 1, TTL: 10 * time.Second, Clusters: []handover.Cluster{{Name: "a"}, {Name: "b"}}}, handover.StoredHistory{})
			r.SetHealth("g", placement.Health{})
		})
		go func() {
			if err := m.Run(t.Context()); err != nil {
				t.Error(err)
			}
		}()
	}
	time.Sleep(30 * time.Second)
	return members[1]
}

func TestTwoMembersVoteAndGossipThroughFaultsOfAStore(t *testing.T) {
	for name, c := range map[string]struct {
		faults []error
		claims int
	}{
		"no fault":                  {nil, 1},
		"writes time out":           {slices.Repeat([]error{context.DeadlineExceeded}, 5), 1},
		"the document is too large": {slices.Repeat([]error{store.ErrTooLarge}, 3), 1},
		"another writer claimed it": {[]error{store.ErrClaimLost}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &faultyStore{faults: c.faults}
				b := runPair(t, s)
				b.mu.Lock()
				defer b.mu.Unlock()
				s.mu.Lock()
				defer s.mu.Unlock()
				if g := b.member.Group("g").Status(); !slices.Equal(g.Active, []string{"a"}) || len(g.History) != 1 {
					t.Errorf("b sees %+v", g)
				}
				f := b.fleetStatus()
				if a := f.Peers[0]; !f.Leader || f.StoreError != "" || !a.Reachable || a.Diagnostics == nil || len(a.Diagnostics.Unreached) > 0 || a.Differs {
					t.Errorf("b's fleet is %+v", f)
				}
				if d, err := member.Decode[member.Document](s.data); err != nil || len(d.Seats.Records) != 1 || s.claims != c.claims {
					t.Errorf("after %d claims b has stored %s: %v", s.claims, s.data, err)
				}
			})
		})
	}
}
