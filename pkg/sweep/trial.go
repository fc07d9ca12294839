package sweep

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// falseStarts is how often a container must fail at once before the guard is suspected.
	falseStarts = 4
	// retrial is how long the guard is not suspected once a program has failed without it too.
	// The program may have had two faults.
	retrial = 15 * time.Minute
)

// innocence says that the guard is not why a program fails.
type innocence struct {
	program string
	// until is zero if the program has worked with a guard.
	until time.Time
}

// trials remembers, for each workload, what shows whether its program minds the guard.
type trials struct {
	innocent, kept map[types.UID]innocence

	mu sync.Mutex // guards ended
	// ended has the pods that have finished since the last patrol, by owner, and taken those of this one.
	ended, taken map[workload.Ref][]*pod
}

// begin forgets the workloads that the last patrol did not meet.
func (t *trials) begin() {
	t.innocent, t.kept = t.kept, map[types.UID]innocence{}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.taken, t.ended = t.ended, nil
}

// end takes a pod that has finished, which the inventory does not keep.
func (t *trials) end(p *pod) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended == nil {
		t.ended = map[workload.Ref][]*pod{}
	}
	t.ended[p.owner] = append(t.ended[p.owner], p)
}

// try finds out by experiment whether a program that fails at once does so because
// it is not PID 1. Admission cannot see that, as it may be in the image alone.
func (r *patrol) try(m member, runs bool) {
	o, pods := m.Object, slices.Concat(m.pods, r.cases.taken[m.root])
	for _, c := range m.children {
		pods = append(pods, r.cases.taken[c.ref]...)
	}
	innocent := r.cases.innocent[o.UID]
	if !innocent.until.IsZero() && !r.until(innocent.until) {
		innocent = innocence{}
	}
	onTrial := func(p *pod) bool { return p.guard.Group == "" && o.Exempt(p.guard.Program) && o.Exemption.Trial }
	for _, pod := range pods {
		at, running := pod.guard.WorksAt()
		switch {
		case !running || pod.guard.Group == "" && !onTrial(pod) || r.until(at):
		case pod.guard.Group != "":
			innocent = innocence{program: pod.guard.Program}
		default:
			upheld := *o.Exemption
			upheld.Trial = false
			r.do(func(ctx context.Context) error { return r.s.replace(ctx, o, nil, new(upheld.Encode())) })
			return
		}
	}
	for _, pod := range pods {
		switch g := pod.guard; {
		case !runs || pod.terminating() || g.FalseStarts == 0:
		case onTrial(pod):
			innocent = innocence{g.Program, r.now.Add(retrial)}
			r.do(func(ctx context.Context) error { return r.s.replace(ctx, o, pod, nil) })
		case g.Group != "" && g.Program != innocent.program && (g.FalseStarts >= falseStarts || pod.finished):
			r.exempt(o, pod, workload.Exemption{
				Program: g.Program, Trial: !o.Exempt(g.Program) || o.Exemption.Trial, Cause: "it exited at once with a guard, as a program does that must be PID 1",
			})
		}
	}
	r.cases.kept[o.UID] = innocent
}
