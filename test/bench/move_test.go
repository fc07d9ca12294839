package bench

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/core/seat"
	"github.com/baton-k8s/baton/test/sandbox"
)

// BenchmarkMove kills an active that runs 1,000 guarded Deployments, under real controllers. Before each
// kill, a bare client scales as many Deployments that are in no group up and down in the standby.
// For the floor it does that again, through webhooks that decide nothing and only give each pod the guard's container.
func BenchmarkMove(b *testing.B) {
	const group, ungrouped, stop = "shop", "ungrouped", 3 * time.Second
	s := newFleet(b)
	s.addGroups([]string{group}, fmt.Sprint("stopTimeout: ", stop))
	s.must(s.ApplyYAML(s.ctx, namespaceYAML(ungrouped)))
	for _, c := range s.Clusters() {
		config := s.addNoopWebhook(c)
		config.URL = new(*config.URL + sidecarPath)
		s.addPodEntries(c, config)
	}
	running := s.expect(s.eu, group, podRuns, thousand)
	s.deployEverywhere([]string{group}, 0, thousand)
	running()

	var waited, started, bare, floor time.Duration
	for _, active := range s.Clusters() {
		standby := s.other(active)
		if standby == s.eu {
			s.must(standby.Start(s.ctx))
			s.await("its old pods to go", func() error {
				pods, err := standby.Clientset.CoreV1().Pods(group).List(s.ctx, metav1.ListOptions{Limit: 1})
				if err == nil && len(pods.Items) > 0 {
					err = fmt.Errorf("%s is left", pods.Items[0].Name)
				}
				return err
			})
		}
		bare += s.bareScaleUp(standby, ungrouped, nil)
		floor += s.bareScaleUp(standby, plainNamespace, baselineLabels(plainNamespace))
		s.awaitActiveIn(active, group)
		s.awaitKnown(standby, group, thousand)

		restores, running := s.expect(standby, group, restored, thousand), s.expect(standby, group, podRuns, thousand)
		died := time.Now()
		active.Kill()
		first := restores()[0].at
		waited, started = max(waited, first.Sub(died)), started+last(running()).Sub(first)
	}
	hold := seat.Hold(defaultTTL, stop).Seconds()
	record(b, figure{What: "Region dies with 1,000 guarded Deployments, to the first restore", Unit: "s", Value: waited.Seconds(), Baseline: hold, Target: "hold + 1 s", Limit: hold + 1})
	record(b, within("From then until all their pods run, against a bare scale-up", "s", started.Seconds()/2, bare.Seconds()/2, 1.1))
	record(b, within("The same, against one whose pods get a sidecar from a webhook", "s", started.Seconds()/2, floor.Seconds()/2, 1.1))
}

// bareScaleUp creates 1,000 Deployments with no replicas, and returns the time from scaling the first until all their pods run. It leaves no pod.
func (s fleet) bareScaleUp(c *sandbox.Cluster, namespace string, labels map[string]string) time.Duration {
	api := s.bareClient(c).AppsV1()
	sets := s.expect(c, namespace, setCreated, thousand)
	s.each(thousand, atOnce, func(i int) error {
		d := application(namespace, i, labels)
		d.Spec.Replicas = new(int32(0))
		_, err := api.Deployments(namespace).Create(s.ctx, d, metav1.CreateOptions{})
		return err
	})
	sets()
	scale := func(replicas int, until change) time.Duration {
		s.awaitQuiet(c)
		done, began := s.expect(c, namespace, until, thousand), time.Now()
		s.each(thousand, atOnce, func(i int) error {
			_, err := api.Deployments(namespace).Patch(s.ctx, fmt.Sprint("service-", i), types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{})
			return err
		})
		return last(done()).Sub(began)
	}
	took := scale(1, podRuns)
	scale(0, podGone)
	s.awaitQuiet(c)
	return took
}

// awaitQuiet waits until a cluster's controllers have caught up, which shows in its resource version. Leases raise that a little.
func (s fleet) awaitQuiet(c *sandbox.Cluster) {
	s.b.Helper()
	const leaseWrites = 10
	before := 0
	s.await("the controllers to rest", func() error {
		list, err := c.Clientset.CoreV1().Namespaces().List(s.ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return err
		}
		now, err := strconv.Atoi(list.ResourceVersion)
		if writes := now - before; err == nil && writes > leaseWrites {
			err = fmt.Errorf("%s has stored %d more writes", c.Name, writes)
		}
		before = now
		return err
	})
}
