package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
)

// Each strategy has a group with one Deployment, both named after it. The group
// mixed has all three Deployments, and gets their strategies in all three ways.
const (
	destroyFirst, createFirst, createOnly = "destroy-first", "create-first", "create-only"
	mixed                                 = "mixed"
)

var strategyGroups = []string{destroyFirst, createFirst, createOnly, mixed}

func strategyApp(group, name string) workload {
	w := workload{kind: "Deployment", name: name, group: group, replicas: 1, podAnnotations: `sandbox.baton.dev/stop-seconds: "2"`}
	if group == mixed && name == createOnly {
		w.annotations = "baton.dev/strategy: CreateOnly"
	}
	return w
}

func (f fleet) startStrategies() {
	f.t.Helper()
	f.must(f.ApplyYAML(f.ctx, groupYAML(destroyFirst)+groupYAML(createFirst, "strategy: CreateBeforeDestroy")+groupYAML(createOnly, "strategy: CreateOnly")+
		groupYAML(mixed, "strategyOverrides: [{selector: {matchLabels: {tier: web}}, strategy: CreateBeforeDestroy}]")))
	web := strings.Replace(strategyApp(mixed, createFirst).String(), "baton.dev/group", "tier: web, baton.dev/group", 1)
	f.must(f.ApplyYAML(f.ctx, web+strategyApp(mixed, destroyFirst).String()+strategyApp(mixed, createOnly).String()))
	for _, name := range []string{destroyFirst, createFirst, createOnly} {
		f.must(f.ApplyYAML(f.ctx, strategyApp(name, name).String()))
	}
	f.awaitStrategies("eu", destroyFirst, createFirst, createOnly)
	f.awaitStrategies("us")
}

// appPods returns a cluster's pods by "namespace/app".
func (f fleet) appPods(ctx context.Context, cluster string) (map[string][]corev1.Pod, error) {
	pods, err := f.Cluster(cluster).Pods(ctx, "")
	found := map[string][]corev1.Pod{}
	for _, p := range pods {
		key := p.Namespace + "/" + p.Labels["app"]
		found[key] = append(found[key], p)
	}
	return found, err
}

func isReady(p corev1.Pod) bool {
	return p.DeletionTimestamp == nil && slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// awaitStrategies waits until a cluster runs just the named Deployments, in their own groups and in mixed.
func (f fleet) awaitStrategies(cluster string, running ...string) {
	f.t.Helper()
	f.must(host.Wait(f.ctx, fmt.Sprintf("%s to run just %v", cluster, running), func(ctx context.Context) error {
		pods, err := f.appPods(ctx, cluster)
		for _, name := range []string{destroyFirst, createFirst, createOnly} {
			for _, key := range []string{name + "/" + name, mixed + "/" + name} {
				if want := slices.Contains(running, name); err == nil && (want && !slices.ContainsFunc(pods[key], isReady) || !want && len(pods[key]) > 0) {
					err = fmt.Errorf("%s has %d pods", key, len(pods[key]))
				}
			}
		}
		return err
	}))
}

// watchStrategies fails the test if, before stop, a DestroyBeforeCreate workload has pods in
// both clusters, or one of another strategy has a ready pod in neither. Both clusters must stay up meanwhile.
func (f fleet) watchStrategies() (stop func()) {
	ctx, cancel := context.WithCancel(f.ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for range time.Tick(100 * time.Millisecond) {
			// eu is read before and after us, so what both reads show was also true while us was read.
			var seen [3]map[string][]corev1.Pod
			for i, cluster := range []string{"eu", "us", "eu"} {
				var err error
				if seen[i], err = f.appPods(ctx, cluster); ctx.Err() != nil {
					return
				} else if err != nil {
					f.t.Error(err)
					return
				}
			}
			for _, key := range []string{destroyFirst + "/" + destroyFirst, mixed + "/" + destroyFirst} {
				if len(seen[0][key]) > 0 && len(seen[1][key]) > 0 && len(seen[2][key]) > 0 {
					f.t.Errorf("%s has pods in both clusters", key)
					return
				}
			}
			for _, key := range []string{createFirst + "/" + createFirst, mixed + "/" + createFirst, createOnly + "/" + createOnly, mixed + "/" + createOnly} {
				if !slices.ContainsFunc(slices.Concat(seen[0][key], seen[1][key], seen[2][key]), isReady) {
					f.t.Errorf("%s has no ready pod in either cluster", key)
					return
				}
			}
		}
	})
	stop = func() {
		cancel()
		watching.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}

func (f fleet) plannedStrategies() {
	defer f.watchStrategies()()
	slow := strategyApp(createFirst, createFirst)
	slow.podAnnotations = `sandbox.baton.dev/ready: "false"`
	f.must(f.Cluster("us").ApplyYAML(f.ctx, slow.String()))
	f.awaitServing(createFirst, "eu")
	switches := map[string]func() (string, error){}
	for i, group := range strategyGroups { // The orders are placed in the old cluster and the new one by turns.
		switches[group] = f.startSwitch([]string{"us", "eu"}[i%2], group, "us")
	}
	f.succeeds(switches[destroyFirst], "handing over to us", "eu has stopped all pods", "us has taken over", "us is ready",
		"s, from when eu's pods were told to stop until us's were ready", "Overlap:        none", "Skipped slots:  none")
	f.succeeds(switches[createOnly], "Outage:         none", "Overlap:        it goes on", "kubectl baton park create-only --in eu")
	f.t.Log(f.succeeds(switches[mixed], "eu is stopping the group", "until us's were ready", "s, from when us started until eu parked", "Left running:   Deployment/mixed/create-only\n"))

	// eu serves on for as long as the new copy is not ready.
	waiting, ended := context.WithCancel(f.ctx)
	go func() {
		_, _ = switches[createFirst]()
		ended()
	}()
	if err := f.Cluster("us").AwaitPhase(waiting, createFirst, "Starting"); err != nil {
		f.t.Fatalf("%v; the switch said:\n%s", err, f.succeeds(switches[createFirst]))
	}
	f.awaitLeftRunning("us", createFirst, "eu", createFirst)
	f.awaitServing(createFirst, "eu")
	f.must(f.Cluster("us").ApplyYAML(f.ctx, strategyApp(createFirst, createFirst).String()))
	f.succeeds(switches[createFirst], "Outage:         none", "s, from when us started until eu parked")
	f.awaitServing(createFirst, "us")
	f.awaitStrategies("us", destroyFirst, createFirst, createOnly)
	f.parkLeftovers("us", "eu")
}

// parkLeftovers shows that the old cluster keeps just its CreateOnly workloads, and that both clusters list them until they are parked.
func (f fleet) parkLeftovers(active, old string) {
	f.t.Helper()
	f.awaitStrategies(old, createOnly)
	for _, group := range []string{createOnly, mixed} {
		f.awaitLeftRunning(active, group, old, createOnly)
		f.awaitGroup(old, group, "its own list", func(s v1alpha1.FailoverGroupStatus) bool {
			return s.Workloads != nil && slices.Equal(s.Workloads.LeftRunning, []string{"Deployment/" + group + "/" + createOnly})
		})
		f.plugin(active, "park "+group+" --in "+old)
		f.awaitLeftRunning(active, group, old)
	}
	f.awaitStrategies(old)
	f.awaitStrategies(active, destroyFirst, createFirst, createOnly)
}

// awaitLeftRunning waits until one cluster lists just these Deployments as left running in another.
func (f fleet) awaitLeftRunning(from, group, cluster string, names ...string) {
	f.t.Helper()
	var keys []string
	for _, name := range names {
		keys = append(keys, "Deployment/"+group+"/"+name)
	}
	f.awaitGroup(from, group, fmt.Sprintf("%s to have left %v running", cluster, names), func(s v1alpha1.FailoverGroupStatus) bool {
		return slices.ContainsFunc(s.Clusters, func(c v1alpha1.ClusterStatus) bool { return c.Name == cluster && slices.Equal(c.LeftRunning, keys) })
	})
}

// awaitServing waits until /active/<group> passes on every replica of the named clusters, and on no other live one.
func (f fleet) awaitServing(group string, clusters ...string) {
	f.t.Helper()
	f.must(host.Wait(f.ctx, fmt.Sprintf("just %v to serve %s", clusters, group), func(ctx context.Context) error {
		for _, c := range f.Clusters() {
			want := "standby\n"
			if slices.Contains(clusters, c.Name) {
				want = "active\n"
			}
			for _, r := range c.Replicas() {
				body, err := host.Get(ctx, "http://"+r.PublicPort.Addr()+"/active/"+group)
				if !c.Killed() && (body != want || (err == nil) != (want == "active\n")) {
					return fmt.Errorf("%s answers %q, with error %v", r.Name, body, err) //nolint:errorlint // It may be nil.
				}
			}
		}
		return nil
	}))
}

func (f fleet) startSlowToStop(group string, spec ...string) {
	f.t.Helper()
	f.must(f.ApplyYAML(f.ctx, groupYAML(group, append(spec, "stopTimeout: "+grace.String())...)+slowToStop(group)))
	f.awaitRunning(group, "eu", 1)
}

// awaitHalfWay waits until a cluster has given its seat up and told the pod of slowToStop to stop.
// The handover goes no further until release removes that pod.
func (f fleet) awaitHalfWay(cluster, group string) (release func()) {
	f.t.Helper()
	c := f.Cluster(cluster)
	var pod corev1.Pod
	f.must(c.AwaitPhase(f.ctx, group, "Stopping"))
	f.must(host.Wait(f.ctx, "the pod to be told to stop", func(ctx context.Context) error {
		pods, err := f.appPods(ctx, cluster)
		if found := pods[group+"/app"]; err == nil && (len(found) != 1 || found[0].DeletionTimestamp == nil) {
			err = fmt.Errorf("it has not been, of %d pods", len(found))
		} else if err == nil {
			pod = found[0]
		}
		return err
	}))
	return func() {
		f.t.Helper()
		f.must(c.Client.Delete(f.ctx, &pod, client.GracePeriodSeconds(0)))
	}
}
