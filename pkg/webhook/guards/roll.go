package guards

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// SettleTime is how long a guarded pod must have been Ready before another pod is evicted,
// so that one which fails just after its start ends the roll.
const SettleTime = 5 * time.Second

// Deployment is one whose pods should have guards.
type Deployment struct {
	Namespace string
	// Wanted is its number of replicas.
	Wanted int
	// Pods are those that have not finished.
	Pods []Pod
}

// Pod is one of a Deployment's.
type Pod struct {
	Name    string
	UID     types.UID
	Created time.Time
	// ReadyAt is when Ready last changed.
	ReadyAt            time.Time
	Ready, Terminating bool
	Guarded            bool
	// Replaceable says that it has no guard, and that its replacement would have one.
	Replaceable bool
}

// Eviction names a pod to evict.
type Eviction struct {
	Namespace string
	Pod
}

// NextEviction returns the oldest pod of a group that can be replaced with no gap in service, or nil.
// None can while an earlier replacement may be missing or unready. If only time is lacking, it says until when.
func NextEviction(deployments []Deployment, now time.Time) (next *Eviction, notBefore time.Time) {
	for _, d := range deployments {
		if d.Wanted < 2 {
			continue
		}
		if len(d.Pods) != d.Wanted || slices.ContainsFunc(d.Pods, func(p Pod) bool { return p.Terminating || p.Guarded && !p.Ready }) {
			return nil, time.Time{}
		}
		allReady := !slices.ContainsFunc(d.Pods, func(p Pod) bool { return !p.Ready })
		for _, p := range d.Pods {
			if settled := p.ReadyAt.Add(SettleTime); p.Guarded && settled.After(notBefore) {
				notBefore = settled
			}
			if allReady && p.Replaceable && (next == nil || p.Created.Before(next.Created)) {
				next = &Eviction{d.Namespace, p}
			}
		}
	}
	if next != nil && now.Before(notBefore) {
		return nil, notBefore
	}
	return next, time.Time{}
}

// Rolling says that the Deployment lacks just one Ready pod, and still has Ready ones with no guard.
// It then counts as ready, or a replacement that its guard breaks would move the whole group.
func (d Deployment) Rolling() bool {
	ready, unguarded := 0, false
	for _, p := range d.Pods {
		if p.Ready && !p.Terminating {
			ready, unguarded = ready+1, unguarded || !p.Guarded
		}
	}
	return unguarded && ready == d.Wanted-1
}
