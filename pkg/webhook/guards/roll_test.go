package guards

import (
	"testing"
	"time"
)

func TestWhichPodIsEvictedNext(t *testing.T) {
	now := time.Unix(1e9, 0)
	bare := func(name string, age time.Duration) Pod {
		return Pod{Name: name, Created: now.Add(-age), Ready: true, Replaceable: true}
	}
	older, newer, settled := bare("older", time.Hour), bare("newer", time.Minute), Pod{Guarded: true, Ready: true, ReadyAt: now.Add(-SettleTime)}
	two := func(pods ...Pod) Deployment { return Deployment{Wanted: 2, Pods: pods} }
	for name, tc := range map[string]struct {
		deployments []Deployment
		want        string
	}{
		"the oldest":                   {[]Deployment{two(newer, settled), two(settled, older)}, "older"},
		"the only replica":             {[]Deployment{{Wanted: 1, Pods: []Pod{older}}}, ""},
		"the other is not Ready":       {[]Deployment{two(older, Pod{Replaceable: true})}, ""},
		"a replacement is missing":     {[]Deployment{two(older, newer), two(newer)}, ""},
		"an evicted pod has yet to go": {[]Deployment{two(older, newer), two(newer, Pod{Ready: true, Terminating: true})}, ""},
		"a replacement is not Ready":   {[]Deployment{two(older, newer), two(newer, Pod{Guarded: true})}, ""},
		"a replacement is only just":   {[]Deployment{two(older, Pod{Guarded: true, Ready: true, ReadyAt: now})}, ""},
		"a budget protects the oldest": {[]Deployment{two(newer, Pod{Name: "older", Ready: true})}, "newer"},
	} {
		got := ""
		if next, _ := NextEviction(tc.deployments, now); next != nil {
			got = next.Name
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
