package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/sandbox"
)

// awaitGroup waits until check accepts a cluster's copy of the group, and returns it.
func (f fleet) awaitGroup(cluster, group, what string, check func(v1alpha1.FailoverGroupStatus) bool) (g *v1alpha1.FailoverGroup) {
	f.t.Helper()
	f.must(host.Wait(f.ctx, what+" in "+cluster, func(ctx context.Context) (err error) {
		if g, err = f.Cluster(cluster).Group(ctx, group); err == nil && !check(g.Status) {
			g.Status.History = nil
			err = fmt.Errorf("the status is %+v", g.Status)
		}
		return err
	}))
	return g
}

// awaitCondition waits until a condition of the group has the reason, and a message with the given text in it.
func (f fleet) awaitCondition(cluster, group, condition, reason, text string) {
	f.t.Helper()
	f.awaitGroup(cluster, group, fmt.Sprintf("%s to have reason %s and say %q", condition, reason, text), func(s v1alpha1.FailoverGroupStatus) bool {
		c := meta.FindStatusCondition(s.Conditions, condition)
		return c != nil && c.Reason == reason && strings.Contains(c.Message, text)
	})
}

// awaitFit waits until one cluster sees another as fit to take the group over.
func (f fleet) awaitFit(from, group, cluster string) {
	f.t.Helper()
	f.awaitGroup(from, group, cluster+" to be fit", func(s v1alpha1.FailoverGroupStatus) bool {
		return slices.ContainsFunc(s.Clusters, func(c v1alpha1.ClusterStatus) bool {
			return c.Name == cluster && c.Phase != "" && len(c.Unfit)+len(c.Unhealthy) == 0
		})
	})
}

// await waits until check returns nil.
func (f fleet) await(what string, check func() error) {
	f.t.Helper()
	f.must(host.Wait(f.ctx, what, func(context.Context) error { return check() }))
}

// awaitRestored returns as soon as a cluster's Deployment asks for pods.
func (f fleet) awaitRestored(cluster, group string) {
	f.t.Helper()
	f.await(cluster+" to be restored", func() error {
		if *f.deployment(cluster, group).Spec.Replicas == 0 {
			return errors.New("it is parked")
		}
		return nil
	})
}

func (f fleet) awaitSuspended(c *sandbox.Cluster, group, name string, want bool) {
	f.t.Helper()
	f.must(host.Wait(f.ctx, fmt.Sprintf("suspend to be %v in %s", want, c.Name), func(ctx context.Context) error {
		var cron batchv1.CronJob
		err := c.Client.Get(ctx, client.ObjectKey{Namespace: group, Name: name}, &cron)
		if err == nil && *cron.Spec.Suspend != want {
			err = errors.New("it is not")
		}
		return err
	}))
}

// awaitFleetMember waits until a cluster's Fleet shows a member in a state.
func (f fleet) awaitFleetMember(c *sandbox.Cluster, member, state string) {
	f.t.Helper()
	f.awaitFleet(c, member+" to be "+state, func(s v1alpha1.FleetStatus) bool {
		return slices.ContainsFunc(s.Members, func(m v1alpha1.MemberStatus) bool { return m.Name == member && m.State == state })
	})
}

func (f fleet) awaitFleet(c *sandbox.Cluster, what string, check func(v1alpha1.FleetStatus) bool) {
	f.t.Helper()
	f.must(host.Wait(f.ctx, what+" in "+c.Name, func(ctx context.Context) error {
		var object v1alpha1.Fleet
		err := c.Client.Get(ctx, client.ObjectKey{Name: sandbox.FleetName}, &object)
		if err == nil && !check(object.Status) {
			err = fmt.Errorf("the status is %+v", object.Status)
		}
		return err
	}))
}

func (f fleet) awaitOtherLeader(c *sandbox.Cluster, old *sandbox.Replica) {
	f.t.Helper()
	f.must(host.Wait(f.ctx, "the other replica to lead", func(context.Context) error {
		if f.leader(c) == old {
			return errors.New(old.Name + " still does")
		}
		return nil
	}))
}

// awaitMetric waits until the series of a replica's gossip with the given labels add up to want.
func (f fleet) awaitMetric(r *sandbox.Replica, want float64, name string, labels ...string) {
	f.t.Helper()
	f.must(host.Wait(f.ctx, fmt.Sprintf("%s%v to be %v", name, labels, want), func(ctx context.Context) error {
		metrics, err := r.Gossip.Metrics(ctx)
		if got, ok := metrics.Sum(name, labels...); err == nil && (!ok || got != want) {
			err = fmt.Errorf("it is %v; found: %v", got, ok)
		}
		return err
	}))
}

// awaitScaleAdmission waits until the API server sends a namespace's scale requests to Baton, which registers for them once it has a workload there.
func (f fleet) awaitScaleAdmission(cluster, group string) {
	f.t.Helper()
	f.must(host.Wait(f.ctx, "the webhook to cover /scale", func(context.Context) error {
		out, err := f.kubectl(cluster, "", "scale", "-n"+group, "deployment/app", "--replicas=7", "--dry-run=server")
		if err == nil && !strings.Contains(out, "parked") {
			err = fmt.Errorf("kubectl said %q", out)
		}
		return err
	}))
}
