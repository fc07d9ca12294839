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
	"github.com/baton-k8s/baton/pkg/gossip/mesh/meshtest"
	"github.com/baton-k8s/baton/pkg/gossip/store"
	"github.com/baton-k8s/baton/pkg/policy"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/network"
)

// The layout of a crowd. Every member has every group, as it would from GitOps.
const (
	crowdVoters       = 5
	groupsPerMember   = 5
	clustersPerGroup  = 3
	workloadsPerGroup = 10
)

// A crowd is a fleet in one process. Its members have the real engine, core, policy, store
// and mesh, TLS included. Pipes stand in for TCP, and onWork for the enforcers. It runs in a
// synctest bubble, whose clock waits for every member as if each had processors of its own.
type crowd struct {
	t       *testing.T
	members []*crowdMember
	specs   []handover.Spec
	// sight, if set, is called after each step of each member.
	sight atomic.Pointer[func(*crowdMember, *member.Replica)]
}

type crowdMember struct {
	agent.Lone
	name string
	host *network.Host
	// The Member's lock guards the rest.
	reported map[string]uint64
	states   map[string]*handover.State
	lapses   int
}

// newCrowd returns once each member has heard from every other that it reaches them all.
func newCrowd(t *testing.T, size int) *crowd {
	t.Helper()
	c := &crowd{t: t}
	var wires network.Memory
	fleet, root := &v1alpha1.Fleet{}, t.TempDir()
	for i := range size {
		name := fmt.Sprintf("cluster-%03d", i)
		dir, address, ca := filepath.Join(root, name), name+".example.com:7946", meshtest.NewCA(name)
		m := &crowdMember{name: name, host: wires.Host(address), reported: map[string]uint64{}, states: map[string]*handover.State{}}
		err := ca.Issue(name).Write(dir)
		if err == nil {
			m.Lone, err = agent.NewLone(agent.LoneConfig{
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
		fleet.Spec.Members = append(fleet.Spec.Members, v1alpha1.Member{Name: v1alpha1.MemberName(name), Address: address, CABundle: ca.Bundle()})
		if i < crowdVoters {
			fleet.Spec.Voters = append(fleet.Spec.Voters, v1alpha1.MemberName(name))
		}
	}
	t.Cleanup(func() { time.Sleep(time.Minute) }) // The bubble must outlast every goroutine.
	for _, m := range c.members {
		m.SetFleet(fleet)
		go func() {
			if err := m.Run(t.Context()); err != nil {
				t.Error(err)
			}
		}()
	}
	c.await(func(core *member.Replica) error {
		for _, other := range c.members {
			if v, heard := core.Vitals(other.name); !heard || len(v.Unreached) > 0 {
				return fmt.Errorf("it has not heard that %s reaches all: %v", other.name, v.Unreached)
			}
		}
		return nil
	})
	return c
}

func (c *crowd) await(check func(*member.Replica) error) {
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
func (c *crowd) addGroups() {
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
	health := crowdHealth()
	for _, m := range c.members {
		m.Update(func(core *member.Replica) {
			core.SetEnforcing(true)
			for _, spec := range c.specs {
				core.SetGroup(spec, handover.Past{})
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

func crowdHealth(unfit ...string) placement.Health {
	return placement.Health{Unfit: unfit, Checks: []placement.Check{
		{Name: "apiserver", Result: "Pass", Message: "ready"}, {Name: "nodes", Result: "Pass", Message: "a node is Ready"},
		{Name: "pods", Result: "Pass", Message: "nothing shows that pods cannot run"},
	}}
}

func (c *crowd) onWork(m *crowdMember, core *member.Replica, w member.Work) {
	m.lapses += w.Lapses
	for _, a := range w.Publish {
		m.states[a.Key] = a.State
	}
	answered := len(w.Questions) > 0
	for _, q := range w.Questions {
		result, err := policy.Default().Place(c.t.Context(), q.Input)
		core.Placed(q, result, err)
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
	if sight := c.sight.Load(); sight != nil {
		(*sight)(m, core)
	}
}
