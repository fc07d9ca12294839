package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/manifests"
	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/gossip/store"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/sandbox"
)

// asTeamOf gives a group's team the example role in a cluster, checks that it reaches no further, and returns the flags of one of its members.
func (f fleet) asTeamOf(cluster, group string) string {
	const flags = " --as team-member --as-group team"
	role := strings.NewReplacer("[payments]", "["+group+"]", "payments-team", "team").Replace(string(must(manifests.Files.ReadFile("example/team.yaml"))))
	f.must(f.Cluster(cluster).ApplyYAML(f.ctx, role))
	f.awaitPlugin(cluster, "drain "+cluster+flags, 1, `user team-member needs the verb "drain" on fleets`)
	return flags
}

func (f fleet) ordersSurviveRestart() {
	const group = "drained"
	f.start(group)
	f.forbidOverlap(group)
	f.awaitFit("us", group, "us")
	f.fails(f.startPlugin("us", "", "drain mars"), "the Fleet has no member mars")
	f.plugin("us", "drain eu", "eu runs no group", "resume --drained eu")
	f.awaitRunning(group, "us", 2)
	f.plugin("us", "pause "+group+f.asTeamOf("us", group))
	f.awaitCondition("eu", group, "FailoverReady", "Paused", "paused it in us")
	awaitHistory := func() {
		for _, c := range f.Clusters() {
			f.awaitPlugin(c.Name, "history "+group, 0, `Z +drained +Pause +- +us +team-member\n\S+Z +- +Drain +eu +us +`+f.whoAmI()+`\n`)
		}
	}
	awaitHistory()

	// With the objects gone, and every process killed at once, only the stores still have the drain and the pause.
	f.kubectlPrints("us", "", []string{"delete", "failoverorders", "--all"})
	for _, c := range f.Clusters() {
		for _, r := range c.Replicas() {
			r.Kill()
		}
	}
	for _, c := range f.Clusters() {
		f.kubectlPrints(c.Name, "", []string{"patch", "fg", group, "--subresource=status", "--type=merge", "-p", `{"status": {"conditions": null, "clusters": null}}`})
		for _, r := range c.Replicas() {
			f.must(r.Start())
		}
	}
	for _, c := range f.Clusters() {
		f.must(c.AwaitReady(f.ctx))
		f.awaitCondition(c.Name, group, "FailoverReady", "Paused", "paused it in us")
		f.awaitGroup(c.Name, group, "eu to be drained", func(s v1alpha1.FailoverGroupStatus) bool {
			return slices.ContainsFunc(s.Clusters, func(c v1alpha1.ClusterStatus) bool { return slices.Equal(c.Unfit, []string{"it is drained"}) })
		})
	}
	f.awaitRunning(group, "us", 2)
	awaitHistory()
	f.fails(f.startPlugin("eu", "", "switch "+group+" --to eu"), "eu is not fit: it is drained")

	f.plugin("eu", "resume --drained eu")
	f.succeeds(f.startSwitch("us", group, "eu"), "drained is active in eu") // A pause does not hold an operator back.
	f.plugin("eu", "resume "+group)
	f.awaitCondition("us", group, "FailoverReady", "FitStandby", "us")
}

func (f fleet) force() {
	const group, line = "forced", "force forced --to us"
	f.start(group)
	f.awaitCondition("us", group, "FailoverReady", "FitStandby", "us")
	f.fails(f.startPlugin("us", "", line+" --yes"), "switch the group instead")
	f.Cluster("eu").Kill()
	f.awaitGroup("us", group, "eu to be gone", func(s v1alpha1.FailoverGroupStatus) bool { return len(s.Active) == 0 })
	f.awaitCondition("us", group, "FailoverReady", "NoQuorum", "us cannot tell whether it still runs there")
	f.awaitPlugin("us", "status "+group, 2, `Only if you have confirmed that the others \(eu\) are down.*kubectl baton force forced --to us`)
	f.fails(f.startPlugin("us", "no\n", line), "the one way to get two actives", "nothing was forced")
	f.fails(f.startPlugin("us", "", "force forced --to eu --yes"), "this is us")
	f.must(f.Cluster("us").AwaitPods(f.ctx, group, 0))

	f.succeeds(f.startPlugin("us", "yes\n", line), "the one way to get two actives", "us runs the group without a quorum")
	f.must(f.Cluster("us").AwaitPhase(f.ctx, group, "Forced"))
	f.must(f.Cluster("us").AwaitPods(f.ctx, group, 2))
	f.must(f.Cluster("eu").Start(f.ctx))
	f.awaitRunning(group, "us", 2)
}

func TestOrdersAndStores(t *testing.T) {
	const group = "payments"
	f := newFleet(t, sandbox.Options{Clusters: []string{"eu", "us"}})
	f.start(group)
	f.forbidOverlap(group)
	f.run("an order that Baton cannot write to holds no other up", func(f fleet) { f.unwritableOrders(group) })
	f.run("the active's store is emptied as the manual says, and no pod stops", func(f fleet) { f.emptyStore(group) })
	f.run("what a downscaler stopped before a move wakes with it", func(f fleet) { f.downscaler(group) })
}

// unwritableOrders has a policy deny Baton's annotation on one order, and every write to another.
func (f fleet) unwritableOrders(group string) {
	us := f.Cluster("us")
	f.must(us.ApplyYAML(f.ctx, `---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: frozen}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [baton.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [failoverorders, failoverorders/status]}]},
  validations: [{message: orders are frozen, expression: "request.operation == 'CREATE' ? object.metadata.name != 'probe' :
    object.metadata.name != 'sealed' && (object.metadata.name != 'unmarked' || request.?subResource.orValue('') == 'status')"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: frozen}, spec: {policyName: frozen, validationActions: [Deny]}}
`))
	switchNamed := func(name string) string {
		return fmt.Sprintf("{apiVersion: baton.dev/v1alpha1, kind: FailoverOrder, metadata: {name: %s}, spec: {action: Switch, group: %s, cluster: us}}", name, group)
	}
	f.await("the policy to apply", func() error {
		if out, _ := f.kubectl("us", switchNamed("probe"), "create", "--dry-run=server", "-f-"); !strings.Contains(out, "orders are frozen") {
			return errors.New(out)
		}
		return nil
	})
	f.awaitFit("us", group, "us")
	check := f.expectSamePods("eu", group)
	f.must(us.ApplyYAML(f.ctx, switchNamed("sealed")))
	f.must(us.ApplyYAML(f.ctx, switchNamed("unmarked")))
	f.plugin("us", "pause "+group, "is paused")
	f.contains(f.awaitOrder("us", "unmarked", v1alpha1.OrderFailed), "nothing was done", "orders are frozen")

	f.kubectlPrints("us", "", []string{"delete", "validatingadmissionpolicybinding", "frozen"})
	f.contains(f.awaitOrder("us", "sealed", v1alpha1.OrderFailed), "nothing was done")
	f.plugin("us", "resume "+group)
	check()
}

// emptyStore follows "A full voter" in docs/limits.md, for eu in a fleet of two.
func (f fleet) emptyStore(group string) {
	eu, check := f.Cluster("eu"), f.expectSamePods("eu", group)
	setVoters := func(voters ...string) {
		f.SetVoters(voters...)
		f.must(f.ApplyFleet(f.ctx))
		f.await("the voters to settle", func() error {
			var list v1alpha1.FleetList
			f.must(eu.Client.List(f.ctx, &list))
			fleet := list.Items[0]
			if c := meta.FindStatusCondition(fleet.Status.Conditions, "VotersSettled"); c == nil || c.Status != "True" || c.ObservedGeneration != fleet.Generation {
				return fmt.Errorf("the condition is %+v", c)
			}
			return nil
		})
	}
	serving := func() {
		for _, r := range eu.Replicas() {
			_, err := host.Get(f.ctx, "http://"+r.PublicPort.Addr()+"/active/"+group)
			f.must(err)
		}
	}
	setVoters("us")
	f.kubectlPrints("eu", "", []string{"delete", "failovergroup", group})
	f.awaitCondition("us", group, "FailoverReady", "Pinned", "")

	key := client.ObjectKey{Namespace: controlplane.Namespace, Name: store.ConfigMapName}
	var old, fresh corev1.ConfigMap
	f.must(eu.Client.Get(f.ctx, key, &old))
	f.must(eu.Client.Delete(f.ctx, &old))
	f.await("a new store", func() error { serving(); return eu.Client.Get(f.ctx, key, &fresh) })
	f.must(eu.ApplyYAML(f.ctx, groupYAML(group)))
	f.awaitGroup("eu", group, "eu to win its seat", func(s v1alpha1.FailoverGroupStatus) bool { serving(); return s.Phase == "Active" })
	setVoters()
	check()
	f.switchTo(group, "us")
}

// downscaler stops the workload in us, the active, and wakes it there after the group has moved to eu.
func (f fleet) downscaler(group string) {
	scale := func(replicas string) {
		f.kubectlPrints("us", "", []string{"scale", "-n", group, "deployment/app", "--replicas=" + replicas})
	}
	scale("0")
	f.awaitPlugin("eu", "status", 0, `payments +Stopped +us `, `note +stopped +payments: stopped on purpose in us.*Deployment/payments/app`)
	f.switchTo(group, "eu")
	f.awaitPlugin("us", "status", 0, `payments +Stopped +eu `, `warning +stopped +payments: not running in eu, because it was scaled to 0 or suspended in us`)
	scale("2")
	f.awaitRunning(group, "eu", 2)
}
