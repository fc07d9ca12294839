//go:build nodes

package nodes_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/test/nodes"
)

var rounds = flag.Int("rounds", 10, "how many times a benchmark repeats each move")

const (
	slowPull = 8 * time.Second
	// benchGrace leaves time for the slow pull between the end of the ttl and that of the hold, as the default grace does.
	benchGrace = 15 * time.Second
	// imageListLag is how long a node's status may list an image that is gone: the kubelet looks every 30 s, and reports every 10 s.
	imageListLag = 42 * time.Second
)

// An outageBench moves one app between eu and us. Its baseline is the same pod in a namespace that has no group.
type outageBench struct {
	*scenario
	registry        *nodes.Registry
	moved, bare     app
	active, standby *nodes.Cluster
}

// BenchmarkOutage measures, from the application's own log, how long a move keeps it down.
// Each round of each case also has a bare scale-up from 0, with the image present.
func BenchmarkOutage(b *testing.B) {
	if *rounds < 1 {
		b.Fatal("-rounds must be at least 1")
	}
	fleet := install(b, nodes.Options{Witness: true})
	o := &outageBench{scenario: &scenario{TB: b, Fleet: fleet}, active: fleet.EU, standby: fleet.US}
	o.setUp()
	b.Run("sidecar", o.sidecars)
	hold := seat.Hold(shortTTL, benchGrace)
	for _, c := range []struct {
		name string
		// move returns how long the app was down, beyond the hold if it had to wait for that.
		move func(pull bool) time.Duration
		pull bool
	}{
		{"switch", o.switchOver, false},
		{"switch-with-pull", o.switchOver, true},
		{"kill", func(pull bool) time.Duration { return o.kill(pull) - hold }, false},
		{"kill-with-pull", func(pull bool) time.Duration { return o.kill(pull) - hold }, true},
	} {
		b.Run(c.name, func(b *testing.B) {
			o.TB = b
			var down, bare, barePull []time.Duration
			for range *rounds {
				o.awaitRest()
				if c.pull {
					o.forgetImage()
					if barePull = append(barePull, o.scaleUp(o.bare)); slices.Min(barePull) < slowPull {
						b.Fatalf("the scale-ups took %v, so one pulled nothing", barePull)
					}
				}
				bare = append(bare, o.scaleUp(o.bare))
				down = append(down, c.move(c.pull))
				o.active, o.standby = o.standby, o.active
			}
			b.Logf("The moves took %v and the bare scale-ups %v. The hold is %v.", down, bare, hold)
			b.ReportMetric(0, "ns/op") // The time of a whole benchmark means nothing.
			b.ReportMetric(median(down).Seconds(), "s-down")
			b.ReportMetric(median(bare).Seconds(), "s-bare")
			if c.pull {
				b.ReportMetric(median(barePull).Seconds(), "s-bare-with-pull")
			}
		})
	}
}

// sidecars shows how much of a guard's cost is the kubelet's. It scales up pods with no Baton, whose sidecar does nothing.
func (o *outageBench) sidecars(b *testing.B) {
	o.TB = b
	o.awaitRest()
	b.ReportMetric(0, "ns/op")
	for _, name := range []string{"bare", "sidecar", "probed-sidecar"} {
		a := ungrouped("floor-" + name)
		sidecar := a.pod().Containers[0]
		sidecar.Name, sidecar.Args, sidecar.RestartPolicy = "sidecar", nodes.Args("sidecar"), new(corev1.ContainerRestartPolicyAlways)
		if name == "probed-sidecar" {
			sidecar.StartupProbe = &corev1.Probe{PeriodSeconds: 1, TimeoutSeconds: 5, ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"/ledger", "-help"}}}}
		}
		if name != "bare" {
			a.pod().InitContainers = []corev1.Container{sidecar}
		}
		o.create(a.Deployment)
		var took []time.Duration
		for range *rounds {
			took = append(took, o.scaleUp(a))
		}
		b.Logf("%s: %v", name, took)
		b.ReportMetric(median(took).Seconds(), "s-"+name)
	}
}

// ungrouped returns an app with no replicas, in a namespace that has no group.
func ungrouped(name string) app {
	a := app{Deployment: nodes.Deployment(plain, "", nodes.Template(name))}
	a.Labels, a.Spec.Replicas = nil, new(int32(0))
	return a
}

func median(samples []time.Duration) time.Duration {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (o *outageBench) setUp() {
	var err error
	o.registry, err = o.StartRegistry(o.Context(), slowPull)
	o.must(err)
	g := group("outage", o.EU, o.US)
	g.Spec.Rehearse, g.Spec.Namespaces = nil, []string{restricted}
	o.moved, o.bare = exitsOnTerm(g), ungrouped("bare")
	for _, a := range []app{o.moved, o.bare} {
		a.pod().Containers[0].Image, a.pod().TerminationGracePeriodSeconds = nodes.SlowImage, new(int64(benchGrace.Seconds()))
	}
	o.create(o.bare.Deployment)
	o.deploy(o.moved)
}

// awaitRest waits until the standby has passed a rehearsal, and has no pod left.
func (o *outageBench) awaitRest() {
	o.awaitOnly(o.moved, o.active.Name)
	for _, c := range o.Clusters() {
		o.await("a ready standby", func(ctx context.Context) error {
			var g v1alpha1.FailoverGroup
			err := c.Client.Get(ctx, client.ObjectKeyFromObject(o.moved.group), &g)
			unfit := slices.ContainsFunc(g.Status.Clusters, func(c v1alpha1.ClusterStatus) bool { return len(c.Unfit)+len(c.Unhealthy) > 0 })
			if err != nil || unfit || g.Status.ActiveNames != o.active.Name || !meta.IsStatusConditionTrue(g.Status.Conditions, "StandbyReady") {
				return errors.Join(err, fmt.Errorf("the conditions in %s are %+v", c.Name, g.Status.Conditions))
			}
			return nil
		})
	}
	o.awaitNoPods(restricted)
}

func (o *outageBench) awaitNoPods(namespace string) {
	o.await("the standby's pods to go", func(ctx context.Context) error {
		var pods corev1.PodList
		if err := o.standby.Client.List(ctx, &pods, client.InNamespace(namespace)); err != nil || len(pods.Items) > 0 {
			return errors.Join(err, fmt.Errorf("%d are left in %s", len(pods.Items), namespace))
		}
		return nil
	})
}

// forgetImage leaves the standby's node without the image, like one that is newer than the last rehearsal.
func (o *outageBench) forgetImage() {
	o.await("the standby's containers to go", func(ctx context.Context) error {
		left, err := o.standby.Exec(ctx, "ctr", "--namespace=k8s.io", "containers", "list")
		if err == nil && strings.Contains(left, nodes.SlowImage) {
			return fmt.Errorf("it has:\n%s", left)
		}
		return err
	})
	o.must(o.registry.Forget(o.Context(), o.standby.Node))
}

// scaleUp returns the time from a write of the replicas of an app in no group to its first line.
func (o *outageBench) scaleUp(a app) time.Duration {
	scale := func(replicas int) {
		o.must(o.standby.Client.Patch(o.Context(), a.DeepCopy(), client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas))))
	}
	pauseAtRandom()
	start := time.Now()
	scale(1)
	first := o.awaitFirstLine(a, start)
	scale(0)
	o.awaitNoPods(plain)
	return between(start, first)
}

// pauseAtRandom keeps the rounds from meeting the renewals and the kubelet's relists, which come each second, at one phase.
func pauseAtRandom() { time.Sleep(time.Second + rand.N(time.Second)) }

func (o *outageBench) awaitFirstLine(a app, after time.Time) (first time.Time) {
	o.await("a line from "+a.Name, func(context.Context) error {
		if first = o.Ledger.Runs(a.Name).In(o.standby.Name).StartedAfter(after).First().At; first.IsZero() {
			return errors.New("it has not started")
		}
		return nil
	})
	return first
}

// switchOver returns the time from the old copy's last line to the new one's first.
func (o *outageBench) switchOver(pull bool) time.Duration {
	if pull {
		o.forgetImage()
	}
	last, first := o.timeMove(func() {
		_, err := o.active.Kubectl(o.Context(), "baton", "switch", o.moved.group.Name, "--to", o.standby.Name)
		o.must(err)
	})
	return between(last, first)
}

// kill returns the time from the active's death to the new copy's first line.
func (o *outageBench) kill(pull bool) time.Duration {
	if pull {
		o.forgetImage()
		time.Sleep(imageListLag)
	}
	last, first := o.timeMove(func() { o.must(o.active.Kill(o.Context())) })
	o.must(o.active.Start(o.Context()))
	o.must(o.active.AwaitBaton(o.Context()))
	return between(last, first)
}

// timeMove causes a move, logs its steps, and returns the times of the old copy's last line and of the new one's first.
func (o *outageBench) timeMove(cause func()) (last, first time.Time) {
	watcher, err := client.NewWithWatch(o.standby.Config, client.Options{})
	o.must(err)
	events, err := watcher.Watch(o.Context(), &corev1.PodList{}, client.InNamespace(restricted), client.MatchingLabels{"app": o.moved.Name})
	o.must(err)
	defer events.Stop()
	created := make(chan time.Time, 1)
	go func() {
		for e := range events.ResultChan() {
			if e.Type == watch.Added {
				created <- time.Now()
				return
			}
		}
	}()

	pauseAtRandom()
	start := time.Now()
	cause()
	first = o.awaitFirstLine(o.moved, start)
	runs := o.Ledger.Runs(o.moved.Name)
	if longest, found := runs.Overlap(); found {
		o.Fatalf("it ran in two clusters for %v:%s", longest, runs)
	}
	last = runs.In(o.active.Name).Last().At
	o.Logf("After the last line, the new pod was created at %v, its guard let it run at %v, and it wrote at %v",
		between(last, <-created), between(last, o.guardOpened(runs.StartedAfter(start)[0].Pod)), between(last, first))
	return last, first
}

// guardOpened returns the time of the first line in the log of a guard in the standby, which says that the application may run.
func (o *outageBench) guardOpened(pod string) time.Time {
	files, err := filepath.Glob(filepath.Join(o.Logs, o.standby.Name, "pods", restricted+"_"+pod+"_*", "baton-guard", "0.log"))
	if err != nil || len(files) != 1 {
		o.Fatalf("the logs of the guard of %s are %v: %v", pod, files, err)
	}
	log, err := os.ReadFile(files[0])
	o.must(err)
	stamp, _, _ := strings.Cut(string(log), " ")
	at, err := time.Parse(time.RFC3339Nano, stamp)
	o.must(err)
	return at
}
