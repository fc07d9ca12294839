package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/sandbox"
)

const lacksAccount = `FailedCreate: error looking up service account`

func accountYAML(group string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: billing, namespace: %s}}\n", group)
}

// startWithAccount runs a Deployment in eu whose ServiceAccount exists only in the given clusters.
func (f fleet) startWithAccount(group, clusters string, accountIn ...string) {
	f.t.Helper()
	f.must(f.ApplyYAML(f.ctx, groupYAML(group, "clusters: "+clusters)))
	f.must(f.AwaitActive(f.ctx, group, "eu"))
	for _, name := range accountIn {
		f.must(f.Cluster(name).ApplyYAML(f.ctx, accountYAML(group)))
	}
	f.must(f.ApplyYAML(f.ctx, strings.Replace(deployment(group, 2).String(), "containers:", "serviceAccountName: billing, containers:", 1)))
	f.awaitRunning(group, "eu", 2)
	f.forbidOverlap(group)
}

func TestRehearsal(t *testing.T) {
	f := newFleet(t, sandbox.Options{Clusters: []string{"eu", "us", "ap"}})
	f.runConcurrently(map[string]func(fleet){
		"a broken standby is named everywhere":                    fleet.brokenStandbyIsNamed,
		"a switch rehearses anew, and is refused":                 fleet.switchRehearsesFirst,
		"a takeover that cannot succeed is undone and remembered": fleet.failedTakeover,
	})
	f.run("a drain is refused whole", func(f fleet) {
		unchanged := f.expectSamePods("eu", "named")
		f.kubectlPrints("us", "", []string{"delete", "serviceaccount", "billing", "-n", "undone"})
		for _, flag := range []string{" --dry-run", ""} {
			f.fails(f.startPlugin("ap", "", "drain eu"+flag), "unable to start group undone, so nothing was stopped", lacksAccount)
		}
		unchanged()
	})
	f.run("a failover prefers a proven standby, and takes a broken one as a last resort", func(f fleet) {
		f.Cluster("eu").Kill()
		f.awaitRunning("named", "ap", 2)
		f.awaitGroup("us", "undone", "the takeover", func(s v1alpha1.FailoverGroupStatus) bool { return s.ActiveNames == "us" })
	})
}

func (f fleet) brokenStandbyIsNamed() {
	const group, finding = "named", "us could not start Deployment/named/app: " + lacksAccount
	f.startWithAccount(group, "[eu, us, ap]", "eu", "ap")
	for _, c := range f.Clusters() {
		f.awaitCondition(c.Name, group, "StandbyReady", "RehearsalFailed", "us: Deployment/named/app: "+lacksAccount)
		f.awaitMetric(f.leader(c), 1, "baton_group_standby_failure", "group="+group, "standby=us", "workload=Deployment/named/app", "reason=FailedCreate")
		for _, r := range c.Replicas() {
			f.await("the page", func() error {
				text, err := host.Get(f.ctx, r.PageURL())
				return errors.Join(err, matchAll(text, finding))
			})
		}
	}
	f.awaitPlugin("eu", "status "+group, 2, `failure +standbys +named: `+finding)
	f.awaitPlugin("ap", "doctor", 2, `failure +standbys +named: `+finding)

	f.kubectlPrints("ap", "", []string{"set", "image", "deployment/app", "app=registry.ap.example.com/mirror/app:2", "-n", group})
	f.awaitCondition("eu", group, "WorkloadsMatch", "ImagesDiffer", "Deployment/named/app has app:2 in ap, and app in eu")
	f.kubectlPrints("ap", "", []string{"set", "image", "deployment/app", "app=registry.ap.example.com/mirror/app", "-n", group})
	f.awaitCondition("eu", group, "WorkloadsMatch", "OK", "")
}

func (f fleet) switchRehearsesFirst() {
	const group = "refused"
	f.startWithAccount(group, "[eu, us]", "eu", "us")
	f.awaitCondition("ap", group, "StandbyReady", "Rehearsed", "us")
	unchanged := f.expectSamePods("eu", group)
	// The next hourly rehearsal is far off, so only the order's own can notice. ap is none of the group's clusters.
	f.kubectlPrints("us", "", []string{"delete", "serviceaccount", "billing", "-n", group})
	for _, flag := range []string{"", " --dry-run"} {
		f.fails(f.startPlugin("ap", "", "switch "+group+" --to us"+flag), "us may be unable to start the group, so nothing was stopped", lacksAccount, "--skip-rehearsal")
	}
	unchanged()
	f.must(f.Cluster("us").ApplyYAML(f.ctx, accountYAML(group)))
	f.plugin("us", "switch "+group+" --to us", "is active in us")
}

func (f fleet) failedTakeover() {
	const group = "undone"
	f.startWithAccount(group, "[eu, us]", "eu")
	f.awaitCondition("eu", group, "StandbyReady", "RehearsalFailed", lacksAccount)
	f.fails(f.startPlugin("eu", "", "switch "+group+" --to us --skip-rehearsal"), "Deployment/undone/app cannot start")
	f.awaitRunning(group, "eu", 2)
	history := f.awaitGroup("eu", group, "the move back", func(s v1alpha1.FailoverGroupStatus) bool { return len(s.History) == 3 }).Status.History
	if back := history[0]; back.Cause != "Unhealthy" || back.At.Sub(history[1].At.Time) > 30*time.Second {
		f.t.Errorf("the takeover was at %v, and the move back is %+v", history[1].At, back)
	}
	f.awaitGroup("eu", group, "both the failed takeover and its cause", func(s v1alpha1.FailoverGroupStatus) bool {
		return slices.ContainsFunc(s.Clusters, func(c v1alpha1.ClusterStatus) bool {
			return c.Rehearsal != nil && c.Rehearsal.FailedTakeover != "" && c.Rehearsal.Outcome == "Failed" && len(c.Unfit) > 0
		})
	})
	f.must(f.Cluster("us").ApplyYAML(f.ctx, accountYAML(group)))
	f.awaitCondition("eu", group, "StandbyReady", "Rehearsed", "us")
}
