package leader_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcoordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/gossip/leader"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
)

// plane is started by the first test that needs it.
var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	code := m.Run()
	if plane != nil {
		plane.Stop()
	}
	os.Exit(code)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster runs replicas under Baton's RBAC, and fails the test if two are ever valid leaders at once.
type cluster struct {
	t      *testing.T
	leases typedcoordinationv1.LeaseInterface // the administrator's

	mu     sync.Mutex
	states map[string]leader.State
}

type process struct {
	*leader.Runner
	stop func()
	gate sync.Mutex // holding it blocks OnChange, which freezes the replica
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	if plane == nil {
		var err error
		plane, err = controlplane.Start(t.Context(), controlplane.Options{RBAC: true})
		must(t, err)
	}
	return &cluster{t: t, leases: plane.Clientset.CoordinationV1().Leases(controlplane.Namespace), states: map[string]leader.State{}}
}

func (c *cluster) start(name string) *process {
	p := &process{}
	p.Runner = leader.New(leader.Config{
		Client: kubernetes.NewForConfigOrDie(plane.BatonConfig), Namespace: controlplane.Namespace,
		Replica: name, PodUID: "uid-" + name, Address: name + ":7946",
		Logger: slog.New(slog.NewTextHandler(c.t.Output(), nil)).With("replica", name),
		OnChange: func(s leader.State) {
			if !s.Leading && c.state(name).Leading {
				c.checkNotYetGivenUp(name)
			}
			c.record(name, s)
			p.gate.Lock()
			defer p.gate.Unlock()
		},
	})
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- p.Run(ctx) }()
	p.stop = sync.OnceFunc(func() {
		cancel()
		must(c.t, <-done)
	})
	c.t.Cleanup(p.stop)
	return p
}

func (c *cluster) checkNotYetGivenUp(name string) {
	lease, err := c.leases.Get(context.Background(), leader.LeaseName, metav1.GetOptions{})
	if err == nil && c.state(name).Valid(clock.Now()) && *lease.Spec.HolderIdentity != name {
		c.t.Errorf("%s gave the Lease up before its caller had stopped leading", name)
	}
}

func (c *cluster) record(name string, s leader.State) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.states[name] = s
	now := clock.Now()
	for other, o := range c.states {
		if other != name && s.Valid(now) && o.Valid(now) {
			c.t.Errorf("%s and %s are both valid", name, other)
		}
	}
}

func (c *cluster) state(name string) leader.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.states[name]
}

func (c *cluster) await(name, what string, ok func(leader.State) bool) leader.State {
	c.t.Helper()
	var s leader.State
	must(c.t, host.Wait(c.t.Context(), name+" to "+what, func(context.Context) error {
		if s = c.state(name); !ok(s) {
			return fmt.Errorf("it has %+v", s)
		}
		return nil
	}))
	return s
}

// awaitRenewal waits for a write that was sent after it was called.
func (c *cluster) awaitRenewal(name string) leader.State {
	c.t.Helper()
	after := clock.Now().Add(leader.LeaseDuration)
	return c.await(name, "renew", func(s leader.State) bool { return s.Leading && s.ValidUntil > after })
}

// pair starts a, which becomes the leader, and then b.
func pair(t *testing.T) (c *cluster, a, b *process) {
	t.Helper()
	c = newCluster(t)
	a = c.start("a")
	c.await("a", "lead", func(s leader.State) bool { return s.Leading })
	b = c.start("b")
	c.await("b", "follow a", func(s leader.State) bool { return s.Registered && s.LeaderAddress == "a:7946" })
	return c, a, b
}

func (c *cluster) get(name string) *coordinationv1.Lease {
	c.t.Helper()
	var lease *coordinationv1.Lease
	must(c.t, host.Wait(c.t.Context(), "Lease "+name, func(ctx context.Context) (err error) {
		lease, err = c.leases.Get(ctx, name, metav1.GetOptions{})
		return err
	}))
	return lease
}

func TestReplicasFindEachOtherAndOneThatStopsLeavesNothingBehind(t *testing.T) {
	c, a, b := pair(t)
	want := []leader.Replica{{Name: "b", Address: "b:7946"}}
	c.await("a", "see b", func(s leader.State) bool { return slices.Equal(s.Others, want) })
	if got, err := a.Replicas(t.Context()); err != nil || !slices.Equal(got, want) {
		t.Errorf("Replicas() = %v, %v", got, err)
	}
	if holder := *c.get(leader.LeaseName).Spec.HolderIdentity; holder != "a" {
		t.Errorf("the Lease's holder is %q", holder)
	}
	if owners := c.get("baton-replica-a").OwnerReferences; len(owners) != 1 || owners[0].Kind != "Pod" || owners[0].Name != "a" || owners[0].UID != "uid-a" {
		t.Errorf("the registration's owners are %v", owners)
	}

	a.stop()
	if holder := *c.get(leader.LeaseName).Spec.HolderIdentity; holder == "a" {
		t.Error("a stopped with its name on the Lease")
	}
	if got, err := b.Replicas(t.Context()); err != nil || len(got) != 0 {
		t.Errorf("after a stopped, Replicas() = %v, %v", got, err)
	}
	c.await("b", "lead alone", func(s leader.State) bool { return s.Leading && len(s.Others) == 0 })
}

func TestALeaderThatReachesNoVoterHandsOverThroughTheAPIServer(t *testing.T) {
	c, _, b := pair(t)
	b.SetReachableVoters(2)
	c.awaitRenewal("b")
	c.await("a", "follow b", func(s leader.State) bool { return !s.Leading && s.LeaderAddress == "b:7946" })
}

func TestAFrozenLeaderLosesItsLeaseEvenIfThatIsDeleted(t *testing.T) {
	c, a, _ := pair(t)
	a.gate.Lock()
	func() {
		defer a.gate.Unlock()
		c.await("b", "lead", func(s leader.State) bool { return s.Leading })
		must(t, c.leases.Delete(t.Context(), leader.LeaseName, metav1.DeleteOptions{}))
	}()
	c.await("a", "follow b", func(s leader.State) bool { return !s.Leading && s.LeaderAddress == "b:7946" })
}

func TestDeletedAndEditedLeasesAreRepairedWithNoChangeOfLeader(t *testing.T) {
	c, _, _ := pair(t)
	c.awaitRenewal("a")
	must(t, c.leases.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	c.awaitRenewal("a")
	c.get("baton-replica-a")
	c.get("baton-replica-b")

	patch := `{"metadata":{"labels":{"team":"x"}},"spec":{"holderIdentity":"b"}}`
	_, err := c.leases.Patch(t.Context(), leader.LeaseName, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	must(t, err)
	s := c.awaitRenewal("a")
	if lease := c.get(leader.LeaseName); s.LeaderEpoch != 1 || *lease.Spec.HolderIdentity != "a" || lease.Labels["team"] != "x" {
		t.Errorf("a has %+v, and the Lease is %v", s, lease)
	}
}

func TestTheLeaderOutlastsItsAPIServerInTheSameEpoch(t *testing.T) {
	c, _, b := pair(t)
	b.stop() // Which replica a starting API server serves first is not up to Baton.
	plane.StopAPIServer()
	c.await("a", "lapse, still leading", func(s leader.State) bool { return s.Leading && !s.Valid(clock.Now()) })
	must(t, plane.StartAPIServer(t.Context()))
	if s := c.awaitRenewal("a"); s.LeaderEpoch != 1 {
		t.Errorf("after the outage a has %+v", s)
	}
	c.start("c")
	c.await("a", "see c", func(s leader.State) bool { return len(s.Others) == 1 && s.Others[0].Name == "c" })
}

func TestAConfigThatCannotWorkIsRefusedWithItsCause(t *testing.T) {
	newCluster(t)
	for cause, config := range map[string]leader.Config{
		`replica name ""`:      {Address: "a:1"},
		`replica name "My_PC"`: {Replica: "My_PC", Address: "a:1"},
		"no address":           {Replica: "a"},
	} {
		config.Client, config.Logger = plane.Clientset, slog.New(slog.DiscardHandler)
		if err := leader.New(config).Run(t.Context()); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, cause)
		}
	}
}
