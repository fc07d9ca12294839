package sandbox

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Sample says which cluster had a Ready pod of a workload at one time. Serving is empty if none had.
type Sample struct {
	At      time.Time
	Serving string
}

// WatchServing samples the pods with the label app=name five times a second until ctx ends, and counts
// them as WatchOverlap does. Each call of take returns the samples since the last.
func (s *Sandbox) WatchServing(ctx context.Context, namespace, name string) (take func() []Sample) {
	var mu sync.Mutex // guards samples
	var samples []Sample
	go func() {
		var found podsByCluster
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			found = s.listPods(ctx, namespace, found)
			sample := Sample{At: time.Now()}
			for _, cluster := range slices.Sorted(maps.Keys(found)) {
				if countReady(slices.DeleteFunc(slices.Clone(found[cluster]), func(p corev1.Pod) bool { return p.Labels["app"] != name })) > 0 {
					sample.Serving = cluster
				}
			}
			mu.Lock()
			samples = append(samples, sample)
			mu.Unlock()
		}
	}()
	return func() (taken []Sample) {
		mu.Lock()
		defer mu.Unlock()
		taken, samples = samples, nil
		return taken
	}
}
