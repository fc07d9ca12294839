package guards

import (
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/webhook/cache"
)

func TestWhichPodIsEvictedNext(t *testing.T) {
	now := time.Unix(1e9, 0)
	unguarded := func(name string, age time.Duration) rollingPod {
		return rollingPod{Pod: &cache.Pod{Name: name, Created: now.Add(-age), Ready: true}, evictable: true}
	}
	guarded := func(readyFor time.Duration) rollingPod {
		return rollingPod{Pod: &cache.Pod{Ready: true, ReadyAt: now.Add(-readyFor)}, guarded: true}
	}
	older, newer, settled := unguarded("older", time.Hour), unguarded("newer", time.Minute), guarded(settleTime)
	ready, unready := &cache.Pod{Name: "older", Ready: true}, &cache.Pod{}
	two := func(pods ...rollingPod) deployment { return deployment{replicas: 2, pods: pods} }
	for name, tc := range map[string]struct {
		deployments []deployment
		want        string
	}{
		"the oldest":                       {[]deployment{two(newer, settled), two(settled, older)}, "older"},
		"the only replica":                 {[]deployment{{replicas: 1, pods: []rollingPod{older}}}, ""},
		"the other is not Ready":           {[]deployment{two(older, rollingPod{Pod: unready, evictable: true})}, ""},
		"a replacement is missing":         {[]deployment{two(older, newer), two(newer)}, ""},
		"an evicted pod has yet to go":     {[]deployment{two(older, newer), two(newer, rollingPod{Pod: ready, leaving: true})}, ""},
		"a replacement is not Ready":       {[]deployment{two(older, newer), two(newer, rollingPod{Pod: unready, guarded: true})}, ""},
		"a replacement is only just Ready": {[]deployment{two(older, guarded(0))}, ""},
		"a budget protects the oldest":     {[]deployment{two(newer, rollingPod{Pod: ready})}, "newer"},
	} {
		got := ""
		if next, notBefore := nextEviction(tc.deployments); next != nil && !now.Before(notBefore) {
			got = next.Name
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
