package bench

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/gossip/agent"
	"github.com/baton-k8s/baton/pkg/gossip/mesh"
	"github.com/baton-k8s/baton/pkg/gossip/store"
	"github.com/baton-k8s/baton/pkg/policy"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/meshtest"
	"github.com/baton-k8s/baton/test/network"
)

// These give the layout of an inProcessFleet. Every member has every group, as it would from GitOps.
const (
	voterCount        = 5
	groupsPerMember   = 5
	clustersPerGroup  = 3
	workloadsPerGroup = 10
)

// An inProcessFleet is a whole fleet in one process. Its members have the real engine, core, policy, store
// and mesh, TLS included. Pipes stand in for TCP, and onWork for the enforcers. It runs in a
// synctest bubble, whose clock waits for every member as if each had processors of its own.
type inProcessFleet struct {
	t       *testing.T
	members []*inProcessMember
	specs   []handover.Spec
	// afterStep, if set, is called after each step of each member.
	afterStep atomic.Pointer[func(*inProcessMember, *member.Replica)]
}

type inProcessMember struct {
	agent.Standalone
	name string
	host *network.Host
	// The Member's lock guards the rest.
	reported map[string]uint64
	states   map[string]*handover.State
	lapses   int
}

// newInProcessFleet returns once each member has heard from every other that it reaches them all.
func newInProcessFleet(t *testing.T, size int) *inProcessFleet {
	t.Helper()
	c := &inProcessFleet{t: t}
	var pipes network.Memory
	object, root := &v1alpha1.Fleet{}, t.TempDir()
	for i := range size {
		name := fmt.Sprintf("cluster-%03d", i)
		dir, address, ca := filepath.Join(root, name), name+".example.com:7946", meshtest.NewCA(name)
		m := &inProcessMember{name: name, host: pipes.Host(address), reported: map[string]uint64{}, states: map[string]*handover.State{}}
		err := ca.Issue(name).Write(dir)
		if err == nil {
			m.Standalone, err = agent.NewStandalone(agent.StandaloneConfig{
				Replica: "only", Store: store.NewFile(filepath.Join(dir, "state")),
				Mesh:   mesh.Config{IdentityDir: dir, Listener: m.host, Dial: m.host.Dial, Logger: slog.New(slog.DiscardHandler)},
				Now:    func() clock.Time { return clock.Time(time.Now().UnixNano()) },
				OnWork: func(core *member.Replica, w member.Work) { c.onWork(m, core, w) },
			})
		}
		if err != nil {
			t.Fatal(err)
		}
		c.members = append(c.members, m)
		object.Spec.Members = append(object.Spec.Members, v1alpha1.Member{Name: v1alpha1.MemberName(name), Address: address, CABundle: ca.Bundle()})
		if i < voterCount {
			object.Spec.Voters = append(object.Spec.Voters, v1alpha1.MemberName(name))
		}
	}
	t.Cleanup(func() { time.Sleep(time.Minute) }) // The bubble must outlast every goroutine.
	for _, m := range c.members {
		m.SetFleet(object)
		go func() {
			if err := m.Run(t.Context()); err != nil {
				t.Error(err)
			}
		}()
	}
	c.await(func(core *member.Replica) error {
		for _, other := range c.members {
			if v, heard := core.Diagnostics(other.name); !heard || len(v.Unreached) > 0 {
				return fmt.Errorf("it has not heard that %s reaches all: %v", other.name, v.Unreached)
			}
		}
		return nil
	})
	return c
}

func (c *inProcessFleet) await(check func(*member.Replica) error) {
	c.t.Helper()
	for _, m := range c.members {
		if err := host.Wait(c.t.Context(), m.name, func(context.Context) (err error) {
			m.Update(func(core *member.Replica) { err = check(core) })
			return err
		}); err != nil {
			c.t.Fatal(err)
		}
	}
}

// addGroups makes each member the first choice of some groups, with the next two as
// standbys. It returns once every member has heard that each group runs.
func (c *inProcessFleet) addGroups() {
	for i := range len(c.members) * groupsPerMember {
		spec := handover.Spec{
			Name: fmt.Sprintf("group-%04d", i), MaxActive: 1, TTL: 10 * time.Second, Damping: handover.Damping{MinInterval: time.Minute, Attempts: 3},
			Rules: contract.Rules{Namespaces: []string{"default"}, Strategy: contract.DestroyBeforeCreate, StopTimeout: 30 * time.Second},
		}
		for k := range clustersPerGroup {
			spec.Clusters = append(spec.Clusters, handover.Cluster{Name: c.members[(i/groupsPerMember+k)%len(c.members)].name})
		}
		c.specs = append(c.specs, spec)
	}
	health := healthWith()
	for _, m := range c.members {
		m.Update(func(core *member.Replica) {
			core.SetEnforcing(true)
			for _, spec := range c.specs {
				core.SetGroup(spec, handover.StoredHistory{})
				core.SetHealth(spec.Name, health)
			}
		})
	}
	c.await(func(core *member.Replica) error {
		for _, spec := range c.specs {
			if s := core.Group(spec.Name).Status(); len(s.History) == 0 || !s.History[0].Outcome.Complete {
				return fmt.Errorf("%s is not running: %s", spec.Name, s.Blocked.Message)
			}
		}
		return nil
	})
}

func healthWith(unfit ...string) placement.Health {
	return placement.Health{Unfit: unfit, Checks: []placement.Check{
		{Name: "apiserver", Result: "Pass", Message: "ready"}, {Name: "nodes", Result: "Pass", Message: "a node is Ready"},
		{Name: "pods", Result: "Pass", Message: "nothing shows that pods cannot run"},
	}}
}

func (c *inProcessFleet) onWork(m *inProcessMember, core *member.Replica, w member.Work) {
	m.lapses += w.Lapses
	for _, a := range w.Publish {
		m.states[a.Key] = a.State
	}
	answered := len(w.Questions) > 0
	for _, q := range w.Questions {
		result, err := policy.Default().Place(c.t.Context(), q.Input)
		core.SetPlacement(q, result, err)
	}
	for _, v := range w.Verdicts {
		if m.reported[v.Name] == v.Seq {
			continue
		}
		m.reported[v.Name], answered = v.Seq, true
		runs := v.Actions.DestroyBeforeCreate == contract.Run
		r := contract.Report{Group: v.Name, Seq: v.Seq, Stopped: !runs}
		for i := 0; m.states[v.Name] != nil && i < workloadsPerGroup; i++ { // Only a group's own clusters have its workloads.
			r.Workloads = append(r.Workloads, contract.Workload{
				Key: fmt.Sprintf("Deployment/%s/worker-%d", v.Name, i), Strategy: contract.DestroyBeforeCreate, Running: runs, Ready: runs,
			})
		}
		core.SetReport(r)
	}
	if answered {
		go m.Update(func(*member.Replica) {})
	}
	if afterStep := c.afterStep.Load(); afterStep != nil {
		(*afterStep)(m, core)
	}
}
