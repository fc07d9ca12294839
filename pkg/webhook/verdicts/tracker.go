// Package verdicts turns gossip's verdicts into the desired state of each group, as this replica must act on it now.
//
// That also depends on whether this replica leads (leader.go), on which workloads other clusters have in which
// groups (remote.go), and on what an upgrade of Baton has agreed to leave running (allowances.go).
package verdicts

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/verdictrpc"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// A process whose heartbeat stops for freezeThreshold was frozen, and what its gossip last said
	// about leading may be out of date. It then trusts no verdict for thawTime, in which it hears again.
	heartbeatInterval = 250 * time.Millisecond
	freezeThreshold   = 2 * time.Second
	thawTime          = time.Second
)

// Config is what a Tracker needs. Its functions must not block.
type Config struct {
	Gossip *verdictrpc.Client
	Client *kube.Client
	// Replica is this replica's name in the leader's Lease.
	Replica string

	// OnGroups gets the groups whose verdicts have changed, and OnLeases those in which only the lease has.
	OnGroups, OnLeases func(groups ...string)
	// OnAll is called when this replica's role or the allowances have changed, which concerns every group.
	OnAll func()
}

// Tracker is safe for concurrent use, and none of its methods but Run blocks.
type Tracker struct {
	cfg        Config
	leader     *leaderMonitor
	remote     remoteWorkloads
	allowances *atomic.Pointer[Allowances]
	// synced means that remote has been given a full set of verdicts.
	synced atomic.Bool
	// announcedRole is the workload.ReplicaRole for which OnAll was last called.
	announcedRole atomic.Int64
	// lastHeartbeat and thawedAt are clock.Times.
	lastHeartbeat, thawedAt atomic.Int64
}

// New registers the tracker's informers with the client.
func New(cfg Config) *Tracker {
	t := &Tracker{cfg: cfg}
	t.leader = newLeaderMonitor(cfg.Client, cfg.Replica, t.gossipLeads, t.announceRole)
	t.allowances = kube.WatchOne(cfg.Client, "configmaps", cfg.Client.CoreV1().ConfigMaps(cfg.Client.Namespace), AllowancesName,
		readAllowances, func(*Allowances) { cfg.OnAll() })
	return t
}

// Run polls gossip until ctx ends.
func (t *Tracker) Run(ctx context.Context) {
	go wait.Until(t.heartbeat, heartbeatInterval, ctx.Done())
	go t.leader.loop.Run(ctx, t.leader.poll)
	t.cfg.Gossip.Run(ctx, t.onChange)
}

// HasSynced reports whether gossip has ever given a full set of verdicts.
func (t *Tracker) HasSynced() bool { return t.synced.Load() }

// Groups returns the names of the groups that exist, sorted.
func (t *Tracker) Groups() []string { return t.cfg.Gossip.Names() }

// Lease returns a group's lease, or nil if nothing limits how long the group may run.
func (t *Tracker) Lease(group string) *contract.Lease {
	v, _ := t.cfg.Gossip.Verdict(group)
	return v.Lease
}

// Desired returns how this replica must treat a group now.
func (t *Tracker) Desired(group string) workload.DesiredState { return t.desired(group, t.role()) }

// DesiredAsLeader returns how this replica would treat a group if it led. Only then does a lease that has run out mean Park.
func (t *Tracker) DesiredAsLeader(group string) workload.DesiredState {
	return t.desired(group, workload.Leader)
}

// IsLeader reports whether this replica is the one that writes.
func (t *Tracker) IsLeader() bool { return t.role() == workload.Leader }

// Allowances returns what an upgrade has recorded, or nil if none has.
func (t *Tracker) Allowances() *Allowances { return t.allowances.Load() }

func (t *Tracker) desired(group string, role workload.ReplicaRole) (d workload.DesiredState) {
	if v, known := t.cfg.Gossip.Verdict(group); known {
		d = workload.NewDesiredState(v, role, clock.Now())
		d.Now, d.RemoteCopies = time.Now(), &t.remote
	}
	if a := t.Allowances(); a != nil {
		d.Allowances = a.ByUID
	}
	return d
}

func (t *Tracker) onChange(c verdictrpc.Change) {
	for _, name := range c.Groups {
		v, _ := t.cfg.Gossip.Verdict(name)
		t.remote.set(name, v)
	}
	t.synced.Store(t.cfg.Gossip.Synced())
	if c.Replica {
		t.leader.loop.Trigger()
		t.announceRole()
	}
	t.cfg.OnGroups(c.Groups...)
	t.cfg.OnLeases(c.Leases...)
}

func (t *Tracker) gossipLeads() bool { return t.cfg.Gossip.Replica().Leader }

func (t *Tracker) role() workload.ReplicaRole {
	switch now := clock.Now(); {
	case t.wasFrozen(now) || now < clock.Time(t.thawedAt.Load()):
		return workload.Stale
	case t.gossipLeads() || t.leader.isAbsent(now):
		return workload.Leader
	case t.cfg.Gossip.Current():
		return workload.Follower
	}
	return workload.Stale
}

func (t *Tracker) announceRole() {
	if role := int64(t.role()); t.announcedRole.Swap(role) != role {
		t.cfg.OnAll()
	}
}

func (t *Tracker) wasFrozen(now clock.Time) bool {
	last := clock.Time(t.lastHeartbeat.Load())
	return last != 0 && now.Sub(last) > freezeThreshold
}

// heartbeat detects a freeze. It also announces the changes of role that time alone brings.
func (t *Tracker) heartbeat() {
	now := clock.Now()
	if t.wasFrozen(now) {
		t.thawedAt.Store(int64(now.Add(thawTime)))
	}
	t.lastHeartbeat.Store(int64(now))
	t.announceRole()
}
