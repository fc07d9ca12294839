package agent

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/drill"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
	"github.com/baton-k8s/baton/pkg/gossip/status"
	"github.com/baton-k8s/baton/pkg/policy"
)

// group is a FailoverGroup as it was last given to the Replica.
type group struct {
	object    *v1alpha1.FailoverGroup
	key       string
	policy    *policy.Policy
	specError error
	dnsError  string
	// overLimit says which of the cluster's limits it is past.
	overLimit error
	// reported is what its status was last made from. It is next written after quietUntil.
	reported   statusInputs
	quietUntil time.Time
	// historyClaim is the value of engine.claims when the history in its status was last read.
	historyClaim uint64
	drills       drill.Schedule
	// drilledSlot is the last slot for which this replica ordered a drill. Only syncDrills uses it, without the lock.
	drilledSlot time.Time
}

// coreGroup returns the Replica's side of a group, or nil. It needs mu.
func (c *Cluster) coreGroup(name string) *handover.Group {
	if g := c.groups[name]; g != nil {
		return c.member.Group(g.key)
	}
	return c.member.Group(name)
}

// connect makes the clients. They know their kinds without discovery, so that a
// replica can start while its API server is down.
func (c *Cluster) connect(config *rest.Config) error {
	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil)
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return err
	}
	for _, kind := range []string{"Fleet", "FailoverGroup", "FailoverPolicy", "FailoverOrder"} {
		mapper.Add(v1alpha1.GroupVersion.WithKind(kind), meta.RESTScopeRoot)
	}
	var err error
	watching := rest.CopyConfig(config)
	watching.Dial = dialWithRetry
	c.cache, err = cache.New(watching, cache.Options{
		Scheme: scheme, Mapper: mapper, DefaultTransform: cache.TransformStripManagedFields(), DefaultUnsafeDisableDeepCopy: new(true),
	})
	if err != nil {
		return err
	}
	// The default budget of events for one object would be spent by a single failover.
	events := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{BurstSize: 200, QPS: 0.2, LRUCacheSize: 512}))
	events.StartRecordingToSink(&typedcore.EventSinkImpl{Interface: c.kube.CoreV1().Events("")})
	c.writer = status.Writer{Logger: c.log, Recorder: events.NewRecorder(scheme, corev1.EventSource{Component: "baton"})}
	if c.metadata, err = metadata.NewForConfig(watching); err != nil {
		return err
	}
	c.writer.Client, err = client.New(config, client.Options{Scheme: scheme, Mapper: mapper})
	return err
}

// dialWithRetry retries until an outage of the API server is over. An informer that saw each
// failure would back off, and miss orders for a minute and more after it ended.
func dialWithRetry(ctx context.Context, network, address string) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: 5 * time.Second}
	_ = wait.PollUntilContextTimeout(ctx, 500*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		conn, err = dialer.DialContext(ctx, network, address)
		return err == nil, nil
	})
	return conn, err
}

// watchResources returns once the Replica has been given the resources, or ctx has ended.
func (c *Cluster) watchResources(ctx context.Context) error {
	for _, kind := range []client.Object{&v1alpha1.Fleet{}, &v1alpha1.FailoverGroup{}, &v1alpha1.FailoverPolicy{}, &v1alpha1.FailoverOrder{}} {
		informer, err := c.cache.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
		if err != nil {
			return err
		}
		onSpec, onStatus := resourcesJob, statusJob
		if _, orders := kind.(*v1alpha1.FailoverOrder); orders {
			onSpec, onStatus = ordersJob, ordersJob
		}
		see := func(any) { c.jobs.add(onSpec) }
		handler := toolscache.ResourceEventHandlerFuncs{AddFunc: see, DeleteFunc: see, UpdateFunc: func(old, fresh any) {
			c.jobs.add(onStatus)
			if specChanged(old.(client.Object), fresh.(client.Object)) { //nolint:errcheck // The cache holds nothing else.
				c.jobs.add(onSpec)
			}
		}}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
	}
	if !c.cache.WaitForCacheSync(ctx) {
		return nil
	}
	return c.applyResources(ctx)
}

func (c *Cluster) syncResources(ctx context.Context, _ string) time.Duration {
	if err := c.applyResources(ctx); err != nil { // The cache fails only while it starts or stops.
		return time.Second
	}
	c.jobs.add(statusJob)
	return 0
}

// resources are the cache's own objects, and must not be changed.
type resources struct {
	fleets   v1alpha1.FleetList
	groups   v1alpha1.FailoverGroupList
	policies v1alpha1.FailoverPolicyList
}

// list reads the cache. Fleets come oldest first.
func (c *Cluster) list(ctx context.Context) (r resources, err error) {
	err = errors.Join(c.cache.List(ctx, &r.fleets), c.cache.List(ctx, &r.groups), c.cache.List(ctx, &r.policies))
	slices.SortFunc(r.fleets.Items, func(a, b v1alpha1.Fleet) int { return byAge(&a, &b) })
	return r, err
}

// byAge breaks ties within a second by resource version, as two orders may be placed that close together.
func byAge(a, b client.Object) int {
	va, vb := a.GetResourceVersion(), b.GetResourceVersion()
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(len(va), len(vb)), cmp.Compare(va, vb))
}

// specChanged reports whether an object was replaced, or its spec was edited.
func specChanged(old, fresh client.Object) bool {
	return old.GetUID() != fresh.GetUID() || old.GetGeneration() != fresh.GetGeneration()
}

// applyResources gives the Replica the Fleet and the groups that the cache has now.
func (c *Cluster) applyResources(ctx context.Context) error {
	r, err := c.list(ctx)
	if err != nil {
		return err
	}
	c.setPolicies(r.policies.Items)
	over := c.quota.Allocate(r.groups.Items)
	c.update(func(clock.Time) {
		newFleet := len(r.fleets.Items) > 0 && (c.fleet == nil || specChanged(c.fleet, &r.fleets.Items[0]))
		if newFleet {
			c.setFleet(r.fleets.Items[0].DeepCopy())
			if self := fleet.Member(c.fleet, c.Name()); self != nil {
				c.monitor.SetLabels(self.Labels)
			}
		}
		if c.member.SetRemoved(c.removed); c.removed {
			r.groups.Items = nil
		}
		present := map[string]bool{}
		for i := range r.groups.Items {
			present[r.groups.Items[i].Name] = true
			c.applyGroup(&r.groups.Items[i], newFleet, over[r.groups.Items[i].Name])
		}
		for name := range c.groups {
			if !present[name] {
				delete(c.groups, name)
				c.member.DeleteGroup(name)
				c.monitor.RemoveGroup(name)
				c.dnsFollower.Set(name, nil)
			}
		}
	})
	return nil
}

// applyGroup passes a group on if it, its policy, the Fleet or its place within the limits has changed. It needs mu.
func (c *Cluster) applyGroup(object *v1alpha1.FailoverGroup, newFleet bool, overLimit error) {
	p, _ := c.policies.Get(object.Spec.Policy) // The error comes out when the policy is asked.
	g := c.groups[object.Name]
	if g != nil && !newFleet && !specChanged(g.object, object) && g.policy == p && errors.Is(g.overLimit, overLimit) {
		return
	}
	added := g == nil
	if added {
		g = &group{}
		c.groups[object.Name] = g
	}
	if !added && g.object.Spec.Policy != object.Spec.Policy {
		defer c.redirectQuestion(g.object.Spec.Policy, g.key)
	}
	object = new(*object) // The cache never changes what it has handed out.
	spec, err := fleet.Spec(object, c.fleet, c.Name())
	if p != nil {
		spec.PolicyDigest, spec.PolicyReadsTime = p.Digest(), p.PlacementReadsTime()
	}
	spec.OverLimit = overLimit != nil
	drills, scheduleErr := drillSchedule(object, g.drills)
	g.object, g.key, g.policy, g.specError, g.overLimit, g.drills = object, spec.Key(), p, errors.Join(overLimit, err, scheduleErr), overLimit, drills
	c.member.SetGroup(spec, status.History(object))
	object.Status = v1alpha1.FailoverGroupStatus{}
	c.monitor.SetGroup(object)
	// A group that was deleted may have kept its verdict and its report, and the Monitor has ignored both since.
	if core := c.coreGroup(object.Name); added {
		c.monitor.SetWorkloads(object.Name, core.Workloads())
		v := core.Verdict()
		c.monitor.SetActive(object.Name, v != nil && v.Actions.DestroyBeforeCreate == contract.Run)
	}
	c.dnsFollower.Set(object.Name, object.Spec.FollowDNS)
}
