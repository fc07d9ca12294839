package sweep

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/verdict"
	"github.com/baton-k8s/baton/pkg/workload"
)

// maxCases is how many workloads one problem names.
const maxCases = 3

func (p *pass) report() verdict.Report {
	v := p.stance.Verdict
	r := verdict.Report{Group: p.name, Seq: v.Seq, Guards: p.s.warden.seen.Load().reports[p.name]}
	if len(p.members) > 0 {
		r.Workloads = make([]verdict.Workload, 0, len(p.members))
	}
	cases := map[string][]string{}
	for _, m := range p.members {
		if reason, message := p.problem(m); reason != "" {
			cases[reason] = append(cases[reason], m.Key+": "+message)
		}
		if p.stance.Exclusive(m.Object) && !m.Finished {
			r.StopTime = max(r.StopTime, min(max(m.Grace, time.Second), v.Rules.StopTimeout))
		}
		if m.gone() || m.Owned() || !p.stance.Admits(m.Object) {
			continue
		}
		w := p.stance.Report(m.Object, m.autoscaler != nil)
		w.LastSlot = m.lastSlot()
		r.Workloads = append(r.Workloads, w)
		if v.Rules.Observe && p.wouldPark(m.Object) {
			r.WouldPark = append(r.WouldPark, m.Key)
		}
	}
	if parking := p.parking(r.Guards.Unguarded); r.StopTime > 0 {
		r.StopTime = max(r.StopTime, parking)
	}
	for _, key := range slices.Sorted(maps.Keys(p.skipped)) {
		r.Skipped = append(r.Skipped, verdict.SkippedSlot{Key: key, Slot: p.skipped[key]})
	}

	r.Problems = slices.Concat(p.s.reach.problems(), p.s.hooks.problems(), p.s.catalog.problems())
	for reason, all := range cases {
		message := strings.Join(all[:min(len(all), maxCases)], "; ")
		if len(all) > maxCases {
			message += fmt.Sprintf("; and %d more", len(all)-maxCases)
		}
		r.Problems = append(r.Problems, verdict.Problem{Reason: reason, Message: message})
	}
	slices.SortFunc(r.Problems, func(a, b verdict.Problem) int { return strings.Compare(a.Reason+" "+a.Message, b.Reason+" "+b.Message) })

	// A lapse on this replica's clock proves nothing: the same verdict may run again.
	if v.Actions.DestroyBeforeCreate == verdict.Park {
		if v.Rules.Observe {
			r.Stopped = true
		} else if p.stance.Stopping() {
			var proven outcome
			proven, r.Waiting = p.prove()
			r.Stopped, r.Overdue = proven == stopped, proven == overdue
		}
	}
	return r
}

func (p *pass) wouldPark(o *workload.Object) bool {
	enforced := p.stance
	enforced.Verdict.Rules.Observe = false
	return enforced.Action(o) == verdict.Park && workload.Decide(workload.Write{Old: o, New: o}, enforced).Value != o.Value
}

// lastSlot also counts Jobs, as the controller makes the Job before it stores the slot.
func (m member) lastSlot() time.Time {
	last := m.LastRun
	for _, c := range m.children {
		if c.slot.After(last) {
			last = c.slot
		}
	}
	return last
}

// problem returns what is most wrong with a workload, if anything is.
func (p *pass) problem(m member) (reason, message string) {
	f := p.failures[m.Key]
	switch {
	case m.gone():
	case m.Owned():
		if m.stray && m.Running() && !m.Deleting && p.stance.Admits(m.Object) {
			return "CannotPark", fmt.Sprintf("%s %s controls it; label that instead, with a FailoverKind if Baton does not know its kind", m.Owner.Kind, m.Owner.Name)
		}
	case !p.stance.Admits(m.Object):
		return "NamespaceNotAllowed", "its namespace is not in spec.namespaces, so it is neither parked nor restored"
	case m.Hazard != "":
		return "CannotPark", m.Hazard
	case m.RecordFault != "":
		return "CannotRestore", m.RecordFault
	case f != nil && blocked(f.err) && p.stance.Action(m.Object) == verdict.Run:
		return "CannotRestore", f.err.Error()
	case f != nil && blocked(f.err):
		return "CannotPark", f.err.Error()
	case m.stalled:
		return "ControllerStalled", m.lag() + "; check that its controller runs"
	case m.Runs > 0 && p.stance.Stopping() && !p.stance.Draining && p.stance.Exclusive(m.Object):
		return "CannotPark", "it starts no more runs, but Baton cannot stop those in progress"
	case m.Settings.Fault != "":
		return "BadAnnotation", m.Settings.Fault
	case m.Parked() && p.stance.Verdict.Rules.Observe:
		return "CannotRestore", "it was parked already, and a group that only observes restores nothing"
	}
	return "", ""
}
