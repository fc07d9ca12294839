package reconcile

import (
	"cmp"
	"slices"
	"time"

	"github.com/baton-k8s/baton/pkg/workload"
)

// A stall is one way in which an object gets nowhere.
type stall struct {
	ref  workload.Ref
	kind stallKind
}

type stallKind int

const (
	idleJob stallKind = iota
	lateController
	lateControllerNoPods
	idlePods
)

// outlasts notes a stall, and says whether every pass for the stop timeout has seen it.
func (p *pass) outlasts(s stall) bool {
	since, ok := p.waits[s]
	if !ok {
		since = p.now
	}
	if p.waited == nil {
		p.waited = map[stall]time.Time{}
	}
	p.waited[s] = since
	return !p.until(since.Add(p.stance.Verdict.Rules.StopTimeout))
}

// runningJob names work that a drain waits for, or is empty.
func (p *pass) runningJob() (name string) {
	if !p.stance.Stopping() {
		return ""
	}
	for _, m := range p.members {
		if m.relabelled || !p.stance.Exclusive(m.Object) {
			continue
		}
		for _, c := range m.children {
			if c.working && p.progresses(m, c.ref) {
				name = cmp.Or(name, c.ref.String())
			}
		}
		if m.loose() {
			if m.Kind.Once && slices.ContainsFunc(m.pods, func(pod *pod) bool { return pod.working }) {
				name = cmp.Or(name, m.Key)
			}
		} else if m.Kind.Once && m.Running() && p.progresses(m, m.Ref) {
			name = cmp.Or(name, m.Key)
		}
		if m.Runs > 0 {
			name = cmp.Or(name, "a run of "+m.Key)
		}
	}
	return name
}

// progresses says that a Job has a working pod, or may be about to get one.
func (p *pass) progresses(m member, job workload.Ref) bool {
	return !m.synced || slices.ContainsFunc(m.pods, func(pod *pod) bool { return pod.owner == job && pod.working }) ||
		!p.outlasts(stall{job, idleJob})
}

// timeControllers marks the parked workloads whose controllers do not follow.
func (p *pass) timeControllers() {
	if !p.stance.Stopping() || p.stance.Draining {
		return
	}
	for i := range p.members {
		m := &p.members[i]
		if !m.synced || m.held || !m.Stopped() || !p.stance.Exclusive(m.Object) {
			continue
		}
		if m.lag() != "" {
			m.stalled = p.outlasts(stall{m.Ref, lateController})
			m.abandoned = len(m.pods) == 0 && p.outlasts(stall{m.Ref, lateControllerNoPods})
		} else if len(m.pods) > 0 && !slices.ContainsFunc(m.pods, (*pod).terminating) {
			m.stalled = p.outlasts(stall{m.Ref, idlePods})
		}
	}
}
