package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/view"
)

func TestDrill(t *testing.T) {
	f := newFleet(t, twoClustersAndWitness)
	probe := newProbe(t)
	f.runConcurrently(map[string]func(fleet){
		"a drill outlasts failback, and reports in each format": func(f fleet) { f.passingDrill(probe) },
		"a failing check sends the group back at once":          func(f fleet) { f.failingDrill(probe) },
		"a broken standby fails it with nothing stopped":        fleet.drillOfBrokenStandby,
		"a schedule drills a group, but not a paused one":       fleet.scheduledDrills,
		"the group whose drill will be interrupted starts":      func(f fleet) { f.startForDrill("killed", "ttl: "+defaultTTL.String()) },
	})
	f.run("it survives a kill of Baton in the stay", fleet.killedDrill)
}

func (f fleet) startForDrill(group string, spec ...string) {
	f.t.Helper()
	f.start(group, spec...)
	f.forbidOverlap(group)
	f.awaitCondition("eu", group, "Available", "Running", "")
	f.awaitGroup("eu", group, "us to be fit, with the workload", func(s v1alpha1.FailoverGroupStatus) bool {
		return len(s.Clusters) == 2 && !slices.ContainsFunc(s.Clusters, func(c v1alpha1.ClusterStatus) bool {
			return len(c.Unfit) > 0 || c.Report == nil || c.Report.Total == 0 || c.Name == "eu" && c.Report.Ready == 0
		})
	})
}

// drills returns a group's Drill orders in eu.
func (f fleet) drills(group string) []v1alpha1.FailoverOrder {
	f.t.Helper()
	var list v1alpha1.FailoverOrderList
	f.must(f.Cluster("eu").Client.List(f.ctx, &list))
	return slices.DeleteFunc(list.Items, func(o v1alpha1.FailoverOrder) bool {
		return o.Spec.Action != v1alpha1.ActionDrill || o.Spec.Group != group
	})
}

// awaitStay waits until the group's only drill has begun its stay, and returns the order.
func (f fleet) awaitStay(group string) (order v1alpha1.FailoverOrder) {
	f.t.Helper()
	f.await("the stay to begin", func() error {
		drills := f.drills(group)
		if len(drills) != 1 {
			return fmt.Errorf("there are %d drills", len(drills))
		}
		if order = drills[0]; order.Status.Phase == v1alpha1.OrderFailed {
			f.t.Fatal(order.Status.Message)
		} else if order.Status.Drill == nil || order.Status.Drill.ConfirmedAt.IsZero() {
			return errors.New(order.Status.Message)
		}
		return nil
	})
	return order
}

func (f fleet) whoAmI() string {
	review := &authenticationv1.SelfSubjectReview{}
	f.must(f.Cluster("eu").Client.Create(f.ctx, review))
	return review.Status.UserInfo.Username
}

func (f fleet) passingDrill(probe *probe) {
	const group, line = "passing", "drill passing --to us --for 6s"
	f.startForDrill(group, probe.check(group), "failback: {after: 1s}", "damping: {minInterval: 0s}")
	f.fails(f.startPlugin("eu", "no\n", line), "This really moves passing from eu to us for 6s", "no drill was ordered")
	wait := f.startPlugin("eu", "yes\n", line)
	order := f.awaitStay(group)
	out := f.succeeds(wait, "staying in us for 6s", "Passed: us passed the drill, and the group is back in eu")
	f.must(matchAll(out, `Ordered by: +`+f.whoAmI(), `Outage going out: +\d`, `Outage going back: +\d`, `Stay +\S+ +\S+s +Done`, `app +Pass`))
	f.awaitRunning(group, "eu", 2)

	var report view.DrillReport
	f.must(json.Unmarshal([]byte(f.succeeds(f.launch("eu", "", f.bin("kubectl-baton"), "report", order.Name, "-ojson"))), &report))
	if report.Result != view.DrillPassed || len(report.Steps) != 5 || report.Steps[2].Took.Seconds() < 6 || report.Out.Outage == nil || report.Back.Message != "a drill switched it back to eu" {
		f.t.Errorf("the report is %+v", report)
	}
	f.must(f.checkPlugin("eu", "report passing -o html", 0, `^<!doctype html>`, `<b>Passed</b>`, `<dd>`+f.whoAmI()))

	passed := f.awaitGroup("us", group, "the pass to be gossiped", func(s v1alpha1.FailoverGroupStatus) bool { return len(s.Drills) == 1 }).Status.Drills[0]
	f.awaitMetric(f.leader(f.Cluster("us")), float64(passed.At.Unix()), "baton_group_drill_passed_timestamp_seconds", "group="+group, "standby=us")
	f.awaitPlugin("us", "status "+group, 0, `LAST PASSED DRILL\npassing +us +20`)
}

func (f fleet) failingDrill(probe *probe) {
	const group = "failing"
	f.startForDrill(group, probe.check(group))
	wait := f.startPlugin("eu", "", "drill failing --to us --for 1h --yes")
	f.awaitStay(group)
	f.fails(f.startPlugin("us", "", "drill failing --to eu --yes"), "is under way, so nothing was stopped")
	probe.fail(group, "us")
	f.fails(wait, "Failed: check app has the result Fail in us", "the database is down", "The group is in eu", "a drill switched it back to eu")
	f.awaitRunning(group, "eu", 2)
	f.must(f.checkPlugin("eu", "report "+group, 2, `Stay +\S+ +\S+ +Failed`, `app +Fail`))
	if drills := must(f.Cluster("eu").Group(f.ctx, group)).Status.Drills; drills != nil {
		f.t.Errorf("it counts as passed: %v", drills)
	}
}

func (f fleet) drillOfBrokenStandby() {
	const group = "broken"
	f.startForDrill(group)
	check := f.expectSamePods("eu", group)
	f.must(f.Cluster("us").ApplyYAML(f.ctx, strings.Replace(deployment(group, 2).String(), "containers:", "serviceAccountName: missing, containers:", 1)))
	name := f.order("eu", "action: Drill, group: broken, cluster: us, orderedBy: somebody-else")
	f.contains(f.awaitOrder("eu", name, v1alpha1.OrderFailed), "nothing was stopped", "Deployment/broken/app", "missing")
	f.must(f.checkPlugin("eu", "report "+name, 2, `Ordered by: +`+f.whoAmI()+`\n`, `Planned stay: +5m0s`))
	check()
}

func (f fleet) scheduledDrills() {
	schedule := func(group, drill string) {
		for _, c := range f.Clusters() {
			f.kubectlPrints(c.Name, "", []string{"patch", "fg", group, "--type=merge", "-p", "spec: {drill: " + drill + "}"})
		}
	}
	const often = `{schedule: "*/2 * * * * *", timeZone: Europe/Berlin, for: 1s}`
	f.startForDrill("paused")
	f.startForDrill("scheduled")
	schedule("paused", `{schedule: "on tuesdays"}`)
	f.awaitCondition("eu", "paused", "SpecValid", "Invalid", `spec.drill.schedule "on tuesdays"`)
	f.plugin("eu", "pause paused")
	schedule("paused", often)
	schedule("scheduled", often)

	order := f.awaitStay("scheduled")
	schedule("scheduled", `{schedule: "0 0 29 2 *"}`)
	f.awaitOrder("eu", order.Name, v1alpha1.OrderDone)
	f.must(f.checkPlugin("eu", "report "+order.Name, 0, `Ordered by: +system:serviceaccount:baton-system:baton \(unattended\)`))
	if held := f.drills("paused"); len(held) > 0 {
		f.t.Errorf("a paused group was drilled: %+v", held)
	}
	metrics := must(f.leader(f.Cluster("eu")).Gossip.Metrics(f.ctx))
	for group, want := range map[string]bool{"paused": true, "passing": false} {
		if _, found := metrics.Sum("baton_group_drill_overdue_timestamp_seconds", "group="+group); found != want {
			f.t.Errorf("whether %s can be overdue is %t", group, found)
		}
	}
}

func (f fleet) killedDrill() {
	const group = "killed"
	name := f.order("eu", "action: Drill, group: killed, cluster: us, drill: {for: 5s}")
	f.awaitStay(group)
	replicas := f.Cluster("eu").Replicas()
	for _, r := range replicas {
		r.Kill()
	}
	for _, r := range replicas {
		f.must(r.Start())
	}
	f.awaitOrder("eu", name, v1alpha1.OrderDone)
	f.awaitRunning(group, "eu", 2)
	if history := must(f.Cluster("eu").Group(f.ctx, group)).Status.History; len(history) != 3 {
		f.t.Errorf("want the first decision and two moves: %+v", history)
	}
}
