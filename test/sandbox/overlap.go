package sandbox

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// parkAllowance is how long Baton has, once a killed cluster is ready again, to park the pods that
// died with it. Until then their objects do not count as running pods.
const parkAllowance = 15 * time.Second

// WatchOverlap looks, ten times a second, for a moment at which more than limit
// clusters have Pods in the namespace. stop returns the first that it found, or
// an error if it never saw a pod at all.
//
// A cluster whose API server is down keeps the pods that were last seen there. A
// killed one has none, though their objects are back when it starts again; those
// count once more if they are still there after Baton has had time to park them.
func (s *Sandbox) WatchOverlap(ctx context.Context, namespace string, limit int) (stop func() error) {
	watching, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() {
		outcome := fmt.Errorf("the overlap watch never saw a pod in namespace %q", namespace)
		var before podsByCluster
		for last := false; !last; time.Sleep(100 * time.Millisecond) {
			last = watching.Err() != nil // One whole round follows the stop.
			if before = s.listPods(ctx, namespace, before); len(before) > 0 {
				outcome = nil
			}
			if len(before) <= limit {
				continue
			}
			// The clusters are not read at one instant. But a pod that two rounds
			// both found existed throughout the moment between them.
			if together := s.listPods(ctx, namespace, before).shared(before); len(together) > limit {
				outcome = fmt.Errorf("at %s, pods of namespace %q existed in all of %v", time.Now().Format(time.TimeOnly+".000"), namespace, together)
				break
			}
		}
		result <- outcome
	}()
	return sync.OnceValue(func() error {
		cancel()
		return <-result
	})
}

// podsByCluster has an entry for each cluster that has pods.
type podsByCluster map[string][]corev1.Pod

// listPods uses the entry in last for a cluster whose API server does not answer.
func (s *Sandbox) listPods(ctx context.Context, namespace string, last podsByCluster) podsByCluster {
	found := podsByCluster{}
	for _, c := range s.live() {
		pods, err := c.Pods(ctx, namespace)
		if err != nil {
			pods = slices.Clone(last[c.Name])
		}
		if pods = slices.DeleteFunc(pods, c.diedInKill); len(pods) > 0 {
			found[c.Name] = pods
		}
	}
	return found
}

// diedInKill reports whether the pod is only an object that is left from before the cluster was killed.
func (c *Cluster) diedInKill(pod corev1.Pod) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return pod.CreationTimestamp.Time.Before(c.killedAt) && (c.readyAgainAt.IsZero() || time.Since(c.readyAgainAt) < parkAllowance)
}

// shared names the clusters for which both lists have the same pod.
func (c podsByCluster) shared(other podsByCluster) []string {
	var names []string
	for name, pods := range c {
		if slices.ContainsFunc(pods, func(a corev1.Pod) bool {
			return slices.ContainsFunc(other[name], func(b corev1.Pod) bool { return a.UID == b.UID })
		}) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
