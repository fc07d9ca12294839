package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/sandbox"
)

func TestFailover(t *testing.T) {
	const group = "payments"
	f := newFleet(t, sandbox.Options{})
	eu, us, ap := f.Cluster("eu"), f.Cluster("us"), f.Cluster("ap")
	f.start(group, "clusters: [eu, us, ap]")
	// The pods outstay any grace, so only the lease's arithmetic keeps the clusters apart.
	ledger := workload{kind: "StatefulSet", name: "ledger", group: group, replicas: 1, podAnnotations: `sandbox.baton.dev/stop-seconds: "600"`}
	billing := workload{kind: "CronJob", name: "billing", group: group, spec: []string{`schedule: "0 0 29 2 *"`}}
	f.must(f.ApplyYAML(f.ctx, ledger.String()+billing.String()))
	running := func(f fleet, active string) {
		f.t.Helper()
		f.awaitRunning(group, active, 3)
		for _, c := range f.Clusters() {
			if !c.Killed() {
				f.awaitSuspended(c, group, "billing", c.Name != active)
			}
		}
	}
	running(f, "eu")

	f.run("M2: the active stays while it and a standby reach each other only through the third", func(f fleet) {
		f.neverTwo(group)
		check := f.undisturbed("eu", group)
		f.Cut(eu, us)
		outlastLease()
		check()
		f.Heal()
		f.CutOneWay(us, eu)
		outlastLease()
		check()
		f.Heal()
	})

	f.run("M1: a cut-off active parks before the standby starts, and rejoins as a standby", func(f fleet) {
		f.neverTwo(group)
		f.Isolate(eu)
		f.must(eu.AwaitPhase(f.ctx, group, "Lapsed"))
		f.awaitCondition("eu", group, "FailoverReady", "NoQuorum", "ap, us")
		running(f, "us")
		f.awaitFleetMember(us, "eu", "Down")
		time.Sleep(forgotten)
		check := f.undisturbed("us", group)
		f.Heal()
		f.must(eu.AwaitPhase(f.ctx, group, "Standby"))
		f.awaitFit("us", group, "eu")
		check()
	})

	f.run("a killed active is replaced, and every survivor says since when and why", func(f fleet) {
		f.neverTwo(group)
		us.Kill()
		killed := time.Now()
		f.awaitRestored("eu", group)
		f.t.Logf("restored %.1f s after the kill; the hold is %.1f s", time.Since(killed).Seconds(), hold.Seconds())
		running(f, "eu")
		for _, c := range []*sandbox.Cluster{eu, ap} {
			f.awaitGroup(c.Name, group, "the move", func(s v1alpha1.FailoverGroupStatus) bool {
				return slices.Equal(s.Active, []string{"eu"}) && len(s.History) == 3 && s.Since != nil && s.Since.After(killed)
			})
			f.says(c.Name, "", []string{"get", "failovergroups"}, "ACTIVE", "SINCE", "WHY", "us stopped renewing its lease")
		}
		f.says("ap", "", []string{"get", "events", "--field-selector=reason=Moved"}, "us is active: eu stopped renewing its lease")
	})
}

// forgotten is longer than memberlist goes on gossiping to a dead member.
const forgotten = 4 * time.Second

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
