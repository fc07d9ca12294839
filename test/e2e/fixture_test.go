package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/sandbox"
)

// Groups in these tests have a short lease, and pods a short grace, to keep the suite quick.
const (
	ttl   = 6 * time.Second
	grace = 2 * time.Second
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard()) // Or controller-runtime prints a stack trace to ask for one.
	os.Exit(m.Run())
}

var hold = seat.Hold(ttl, grace)

// fleet is a sandbox whose methods fail the test instead of returning errors.
// Each group has a namespace of its own name.
type fleet struct {
	*sandbox.Sandbox
	t   *testing.T
	ctx context.Context //nolint:containedctx // It is the test's.
}

func newFleet(t *testing.T, options sandbox.Options) fleet {
	t.Helper()
	t.Parallel()
	return fleet{sandbox.New(t, options), t, t.Context()}
}

// run runs a subtest on the same sandbox, and ends the test if it fails.
func (f fleet) run(name string, test func(f fleet)) {
	f.t.Helper()
	if !f.t.Run(name, func(t *testing.T) { test(fleet{f.Sandbox, t, t.Context()}) }) {
		f.t.FailNow()
	}
}

func (f fleet) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatalf("%v\n%s", err, f.Status(f.ctx))
	}
}

// groupYAML returns a group and its namespace. Each of spec is a line of the group's spec.
func groupYAML(name string, spec ...string) string {
	if !slices.ContainsFunc(spec, func(line string) bool { return strings.HasPrefix(line, "ttl:") }) {
		spec = append(slices.Clip(spec), "ttl: "+ttl.String())
	}
	return fmt.Sprintf(`---
apiVersion: v1
kind: Namespace
metadata: {name: %[1]s}
---
apiVersion: baton.dev/v1alpha1
kind: FailoverGroup
metadata: {name: %[1]s}
spec:
  namespaces: [%[1]s]
  %[2]s
`, name, strings.Join(spec, "\n  "))
}

// workload is a manifest in the namespace of its group.
type workload struct {
	kind, name, group string
	replicas          int
	// unlabelled leaves the group's label out, and labelsPods puts it on the pod template.
	unlabelled, labelsPods bool
	// annotations and podAnnotations are the insides of YAML maps. Each of spec is a line of the spec.
	annotations, podAnnotations string
	spec                        []string
}

func deployment(group string, replicas int) workload {
	return workload{kind: "Deployment", name: "app", group: group, replicas: replicas}
}

func (w workload) String() string {
	labels := "baton.dev/group: " + w.group
	podLabels := "app: " + w.name
	if w.labelsPods {
		podLabels += ", " + labels
	}
	if w.unlabelled {
		labels = ""
	}
	pod := fmt.Sprintf(`{metadata: {labels: {%s}, annotations: {%s}}, spec: {terminationGracePeriodSeconds: %d, containers: [{name: app, image: app}]`,
		podLabels, w.podAnnotations, grace/time.Second)
	version, spec := "apps/v1", []string{
		fmt.Sprintf("replicas: %d", w.replicas), fmt.Sprintf("selector: {matchLabels: {app: %s}}", w.name), "template: " + pod + "}}",
	}
	if w.kind == "CronJob" {
		version, spec = "batch/v1", []string{"jobTemplate: {spec: {template: " + pod + ", restartPolicy: Never}}}}"}
	}
	return fmt.Sprintf("---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: %s, labels: {%s}, annotations: {%s}}\nspec:\n  %s\n",
		version, w.kind, w.name, w.group, labels, w.annotations, strings.Join(slices.Concat(spec, w.spec), "\n  "))
}

// start applies a group and a Deployment of two pods everywhere, and waits until eu runs them.
func (f fleet) start(group string, spec ...string) {
	f.t.Helper()
	f.must(f.ApplyYAML(f.ctx, groupYAML(group, spec...)))
	f.must(f.AwaitActive(f.ctx, group, "eu"))
	f.must(f.ApplyYAML(f.ctx, deployment(group, 2).String()))
	f.awaitRunning(group, "eu", 2)
}

// awaitRunning waits until a cluster is active with so many Ready pods, and every other live one is a standby with none.
func (f fleet) awaitRunning(group, active string, pods int) {
	f.t.Helper()
	f.must(f.Cluster(active).AwaitPods(f.ctx, group, pods))
	f.must(f.AwaitActive(f.ctx, group, active))
	for _, c := range f.Clusters() {
		if c.Name != active && !c.Killed() {
			f.must(c.AwaitPods(f.ctx, group, 0))
		}
	}
}

// neverTwo fails the test if the group has pods in two clusters at once before it ends, or before stop is called.
func (f fleet) neverTwo(group string) (stop func()) {
	check := f.WatchOverlap(context.WithoutCancel(f.ctx), group, 1)
	stop = func() {
		if err := check(); err != nil {
			f.t.Error(err)
		}
	}
	f.t.Cleanup(stop)
	return stop
}

// podIDs tells one set of pods from any other, so that a restart shows.
func (f fleet) podIDs(cluster, group string) string {
	f.t.Helper()
	pods, err := f.Cluster(cluster).Pods(f.ctx, group)
	f.must(err)
	var ids []string
	for _, p := range pods {
		ids = append(ids, fmt.Sprint(p.Name, p.UID, p.DeletionTimestamp))
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

// undisturbed returns a check that the cluster still has the very pods that it has now, and the others none.
func (f fleet) undisturbed(cluster, group string) (check func()) {
	f.t.Helper()
	before := f.podIDs(cluster, group)
	if before == "" {
		f.t.Fatalf("%s has no pods of %s to watch", cluster, group)
	}
	return func() {
		f.t.Helper()
		if after := f.podIDs(cluster, group); after != before {
			f.must(fmt.Errorf("the pods in %s changed:\nbefore: %s\nafter:  %s", cluster, before, after))
		}
		f.awaitRunning(group, cluster, strings.Count(before, " ")+1)
	}
}

// outlastLease lets more time pass than any failover needs, for a test that nothing moves.
func outlastLease() { time.Sleep(hold + 3*time.Second) }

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

func (f fleet) deployment(cluster, group string) *appsv1.Deployment {
	f.t.Helper()
	d := &appsv1.Deployment{}
	f.must(f.Cluster(cluster).Client.Get(f.ctx, client.ObjectKey{Namespace: group, Name: "app"}, d))
	return d
}

// kubectl runs the real kubectl, and returns all that it prints.
func (f fleet) kubectl(cluster, stdin string, args ...string) (string, error) {
	c := f.Cluster(cluster)
	cmd := exec.CommandContext(f.ctx, c.Tools.Kubectl, append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", c.Dir + "/kubectl"}, args...)...)
	var out bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &out
	if err := cmd.Run(); err != nil {
		return out.String(), fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, &out)
	}
	return out.String(), nil
}

// awaitRollout waits until the Deployment's status has stopped changing. kubectl diff
// reads the object twice, and shows whatever changed in between.
func (f fleet) awaitRollout(cluster, namespace string) {
	f.t.Helper()
	f.says(cluster, "", []string{"rollout", "status", "-n" + namespace, "deployment/app"})
}

// says fails the test unless kubectl succeeds and prints each of the texts.
func (f fleet) says(cluster, stdin string, args []string, texts ...string) {
	f.t.Helper()
	out, err := f.kubectl(cluster, stdin, args...)
	f.must(err)
	f.contains(out, texts...)
}

// refuses fails the test unless applying the manifest fails with each of the texts.
func (f fleet) refuses(cluster, manifest string, texts ...string) {
	f.t.Helper()
	out, err := f.kubectl(cluster, manifest, "apply", "-f-")
	if err == nil {
		f.t.Fatalf("%s accepted:\n%s\n%s", cluster, manifest, out)
	}
	f.contains(out, texts...)
}

func (f fleet) contains(out string, texts ...string) {
	f.t.Helper()
	for _, text := range texts {
		if !strings.Contains(out, text) {
			f.t.Errorf("%q is not in:\n%s", text, out)
		}
	}
}

// order places an order, whose spec is the inside of a YAML map, and returns its name.
func (f fleet) order(cluster, spec string) string {
	f.t.Helper()
	name := fmt.Sprintf("order-%d", time.Now().UnixNano())
	f.must(f.Cluster(cluster).ApplyYAML(f.ctx, fmt.Sprintf("{apiVersion: baton.dev/v1alpha1, kind: FailoverOrder, metadata: {name: %s}, spec: {%s}}", name, spec)))
	return name
}

// awaitOrder waits until an order has the phase, and returns its message.
func (f fleet) awaitOrder(cluster, name string, phase v1alpha1.OrderPhase) string {
	f.t.Helper()
	var o v1alpha1.FailoverOrder
	f.must(host.Wait(f.ctx, "the order to be "+string(phase), func(ctx context.Context) error {
		err := f.Cluster(cluster).Client.Get(ctx, client.ObjectKey{Name: name}, &o)
		if err == nil && o.Status.Phase != phase {
			err = fmt.Errorf("it is %+v", o.Status)
		}
		return err
	}))
	return o.Status.Message
}

// switchTo hands a group over, once the cluster is fit to take it.
func (f fleet) switchTo(group, cluster string) {
	f.t.Helper()
	f.awaitFit(cluster, group, cluster)
	f.awaitOrder(cluster, f.order(cluster, fmt.Sprintf("action: Switch, group: %s, cluster: %s", group, cluster)), v1alpha1.OrderDone)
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
