package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
	"github.com/baton-k8s/baton/pkg/gossip/status"
)

const (
	// writeGap gathers the changes of one moment into one write.
	writeGap = 50 * time.Millisecond
	// Status is written statusLag after a change, which leaves the API server to the writes of a handover.
	statusLag = 150 * time.Millisecond
	// While a group stays in one phase, its writes are workloadGap apart for each of its
	// workloads, up to a second, and leave the API server to the webhook.
	workloadGap = 10 * time.Millisecond
	maxWriters  = 4
)

// writeJob returns a job that calls write whenever it is added and each second, while this replica
// may write. Of a run of failures it logs only the first, as warning.
func (c *Cluster) writeJob(warning string, write func(context.Context) error) jobHandler {
	failing := false
	return func(ctx context.Context, _ string) time.Duration {
		defer time.Sleep(writeGap)
		if !c.mayWrite() {
			return time.Second
		}
		bounded, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		err := write(bounded)
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || ctx.Err() != nil {
			return time.Second // The cache is behind, and adds the job when it has caught up.
		}
		if err != nil && !failing {
			c.log.Warn(warning, "error", err)
		}
		failing = err != nil
		return time.Second
	}
}

// mayWrite is true for the leader, and for an elected replica that must report why it cannot claim the store.
func (c *Cluster) mayWrite() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.member.Elected(clock.Now()) && c.synced && (c.member.Leading() || c.storeError != nil)
}

// syncStatus writes the status of the Fleets, the policies and the groups.
func (c *Cluster) syncStatus(ctx context.Context) error {
	time.Sleep(statusLag)
	if !c.mayWrite() {
		return nil
	}
	r, err := c.list(ctx)
	if err != nil {
		return err
	}
	var writes errgroup.Group
	writes.SetLimit(maxWriters)
	for i := range r.fleets.Items {
		object := &r.fleets.Items[i]
		s := status.UnusedFleet(object, r.fleets.Items[0].Name)
		if i == 0 {
			c.mu.Lock()
			s = c.fleetStatus().Render(object)
			c.mu.Unlock()
		}
		writes.Go(func() error { return c.writer.Fleet(ctx, object, s) })
	}
	for i := range r.policies.Items {
		object := &r.policies.Items[i]
		if c.policies.IsCurrent(object.Name, object.Spec.Rego) {
			_, fault := c.policies.Get(object.Name)
			writes.Go(func() error { return c.writer.Policy(ctx, object, status.Policy(object, fault)) })
		}
	}
	for i := range r.groups.Items {
		object := &r.groups.Items[i]
		if g, written := c.newStatus(object); written != nil {
			writes.Go(func() error {
				err := c.writer.Group(ctx, object, g.Render(object))
				if err == nil {
					written()
				}
				return err
			})
		}
	}
	return writes.Wait()
}

// statusInputs is all that a group's status is made from.
type statusInputs struct {
	handover.StatusFingerprint
	version, dnsError string
	enforcing         bool
}

// newStatus returns a group's status if that may differ from the object's, with what to call once it does not.
// It returns nil until the Replica has stepped with this version of the group.
func (c *Cluster) newStatus(object *v1alpha1.FailoverGroup) (s status.Group, written func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[object.Name]
	if g == nil || specChanged(g.object, object) || !c.member.Elected(clock.Now()) {
		return s, nil
	}
	if g.historyClaim != c.claims { // Gossip may not repeat all that the last leader wrote.
		g.historyClaim = c.claims
		c.member.MergeHistory(g.key, status.History(object))
		c.requestStep()
		c.jobs.add(statusJob)
	}
	if !c.member.UpToDate(g.key) {
		return s, nil
	}
	now := statusInputs{c.member.Group(g.key).StatusFingerprint(), object.ResourceVersion, g.dnsError, c.verdicts.Connected()}
	if now == g.reported {
		return s, nil
	}
	if now.Phase == g.reported.Phase && time.Now().Before(g.quietUntil) {
		c.jobs.add(statusJob)
		return s, nil
	}
	s = c.groupStatus(g)
	return s, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		g.reported, g.quietUntil = now, time.Now().Add(min(workloadGap*time.Duration(len(s.Report.Workloads)), time.Second))
	}
}

func (c *Cluster) groupStatus(g *group) status.Group {
	return status.Group{
		Status: c.member.Group(g.key).Status(), SpecError: status.ErrorText(g.specError), DNSError: g.dnsError, Enforcing: c.verdicts.Connected(),
		WantsGuard: g.object.Spec.Guard == nil || *g.object.Spec.Guard, FollowsDNS: g.object.Spec.FollowDNS != nil, Schedule: g.drills,
	}
}

// collect returns what the metrics are made from. Only the leader reports groups.
func (c *Cluster) collect() (status.Fleet, []status.Group) {
	c.mu.Lock()
	f := c.fleetStatus()
	c.mu.Unlock()
	var groups []status.Group
	if f.Leader {
		c.eachGroup(func(_ *v1alpha1.FailoverGroup, g status.Group) { groups = append(groups, g) })
	}
	return f, groups
}

// eachGroup visits the groups that have been stepped, by name. It holds mu for one at a time, and not during a visit.
func (c *Cluster) eachGroup(visit func(*v1alpha1.FailoverGroup, status.Group)) {
	c.mu.Lock()
	names := slices.Collect(maps.Keys(c.groups))
	c.mu.Unlock()
	slices.Sort(names)
	for _, name := range names {
		c.mu.Lock()
		g := c.groups[name]
		if g == nil || c.member.Group(g.key).Phase() == "" {
			c.mu.Unlock()
			continue
		}
		object, s := g.object, c.groupStatus(g)
		c.mu.Unlock()
		visit(object, s)
	}
}

// fleetStatus needs mu.
func (e *engine) fleetStatus() status.Fleet {
	s := status.Fleet{
		Self: e.mesh.Name(), Replica: e.replica, Leader: e.member.Leading(), SpecError: status.ErrorText(e.fleetError), StoreError: status.ErrorText(e.storeError),
	}
	if e.fleet == nil {
		return s
	}
	s.Name, s.SelfVotes, s.Unsettled = e.fleet.Name, slices.Contains(fleet.Voters(e.fleet), s.Self), e.member.GroupsChangingVoters()
	s.Peers = e.member.Peers(e.now(), e.links())
	if d, ok := e.member.Diagnostics(s.Self); ok {
		s.Diagnostics = &d
	}
	if s.SpecError == "" && e.member.Node().Full() {
		s.SpecError = fmt.Sprintf("this voter's store has its limit of %d seats, those of deleted groups included, and votes on no new one; "+
			"to make room without an outage, follow \"A full voter\" in docs/limits.md, as just deleting the store stops the groups that run here", seat.MaxRecords)
	}
	return s
}
