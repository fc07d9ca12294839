package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

// maxCases is how many workloads one problem names.
const maxCases = 3

// rivalPoll is how often a workload that waits for another group is looked at, as that group's news wakes only its own loop.
const rivalPoll = 250 * time.Millisecond

func (p *pass) report() contract.Report {
	v := p.stance.Verdict
	seen := p.s.warden.seen.Load().reports[p.name]
	r := contract.Report{Group: p.name, Seq: v.Seq, Guards: seen.Guards, CannotStart: seen.cannotStart, StopTime: p.stopTime(seen)}
	// A lapse on this replica's clock proves nothing: the same verdict may run again.
	if v.Actions.DestroyBeforeCreate == contract.Park {
		if v.Rules.Observe {
			r.Stopped = true
		} else if p.stance.Stopping() {
			var proven outcome
			proven, r.Waiting = p.prove()
			r.Stopped, r.Overdue = proven == stopped, proven == overdue
			r.CannotStop, r.Draining = p.cannotStop(), p.stance.Draining
		}
	}
	if len(p.members) > 0 {
		r.Workloads = make([]contract.Workload, 0, len(p.members))
	}
	cases := map[string][]string{}
	for _, m := range p.members {
		if reason, message := p.problem(m); reason != "" {
			cases[reason] = append(cases[reason], m.Key+": "+message)
		}
		if !p.stance.Admits(m.Object) || !m.HasCopies() && !m.relabelled {
			continue
		}
		w := p.describe(m, r.Stopped)
		if w.Running && slices.Contains(seen.rolling, m.Key) {
			w.Ready, w.Partial = true, false
		}
		if last := len(r.Workloads) - 1; last >= 0 && r.Workloads[last].Key == w.Key { // These are pods that it has not adopted.
			r.Workloads[last].Running = r.Workloads[last].Running || w.Running
			continue
		}
		if p.stance.Action(m.Object) == contract.Run && !v.Rules.Observe {
			w.Cause = p.cause(m, w)
		}
		r.Workloads = append(r.Workloads, w)
		if v.Rules.Observe && p.wouldPark(m) {
			r.WouldPark = append(r.WouldPark, m.Key)
		}
	}
	r.Skipped, p.diagnoses = p.skipped, p.diagnosed
	r.Problems = slices.Concat(p.s.reach.problems(), p.s.hooks.problems(), p.s.catalog.problems())
	for reason, all := range cases {
		message := strings.Join(all[:min(len(all), maxCases)], "; ")
		if len(all) > maxCases {
			message += fmt.Sprintf("; and %d more", len(all)-maxCases)
		}
		r.Problems = append(r.Problems, contract.Problem{Reason: reason, Message: message})
	}
	slices.SortFunc(r.Problems, func(a, b contract.Problem) int {
		return strings.Compare(a.Reason+" "+a.Message, b.Reason+" "+b.Message)
	})

	return r
}

// describe goes by the pods where the object does not show whether it runs. final says that the report has the proof of a stop.
func (p *pass) describe(m member, final bool) contract.Workload {
	w := p.stance.Report(m.Object, m.autoscaler != nil)
	runs := p.stance.Action(m.Object) == contract.Run
	if m.Kind.Schedule != nil {
		progress := m.slots(final || !p.stance.Exclusive(m.Object))
		w.LastSlot = progress.Last
		if runs && m.held && !p.stance.Mark(m.Object, progress.Reopened).Time.IsZero() {
			w.Ready = false // The move is not complete until it is known which slots were skipped.
		}
		p.noteUnstarted(m, progress.Skipped)
	}
	switch {
	case m.loose():
		ready := 0
		for _, pod := range m.pods {
			if pod.ready {
				ready++
			}
		}
		all := len(m.pods) + len(m.gated)
		// Nothing would replace the pods that a workload has left behind, so they cannot make the group unready.
		w.Running, w.Ready = len(m.pods) > 0 || runs, m.origin != nil || ready >= all-all/4
		w.Partial = !w.Ready && ready > 0
	case !runs && m.synced && len(m.pods) == 0 && (len(m.gated) > 0 || m.held && p.stance.Stopping() && p.stance.Exclusive(m.Object)):
		w.Running, w.Ready = false, w.Halted || w.Finished
	}
	return w
}

func (p *pass) wouldPark(m member) bool {
	enforced := p.stance
	enforced.Verdict.Rules.Observe = false
	if !m.Parkable() {
		return enforced.Stopping() && enforced.Exclusive(m.Object) && m.Running()
	}
	return enforced.Action(m.Object) == contract.Park && workload.Decide(workload.Write{Old: m.Object, New: m.Object}, enforced).Value != m.Value
}

// problem returns what is most wrong with a workload, if anything is.
func (p *pass) problem(m member) (reason, message string) {
	const heldInstead = "; Baton deletes its pods instead, and keeps new ones Pending. To accept that, annotate it " + workload.AnnotationPark + "=false"
	f, s, o := p.failures[m.Key], p.stance, m.Object
	instead := ""
	if s.Exclusive(o) {
		instead = heldInstead
	}
	differ, grace := s.LabelsDiffer(o, p.s.presence(m)), s.GraceFault(o)
	if differ != "" {
		p.recheck(rivalPoll)
	}
	switch {
	case m.relabelled:
	case !s.Admits(o):
		return "NamespaceNotAllowed", "its namespace is not in spec.namespaces, so it is neither parked nor restored"
	case s.Tolerates(o) && s.Decided(o):
		return "RunsOnStandby", "it has run on this standby since before Baton was upgraded; stop it with kubectl baton park, or remove its label"
	case m.Hazard != "" && !m.Settings.NoPark && !m.Owned():
		return "CannotPark", m.Hazard
	case m.RecordFault != "" && !m.Owned():
		return "CannotRestore", m.RecordFault
	case f != nil && blocked(f.err) && s.Action(o) == contract.Run:
		return "CannotRestore", f.err.Error()
	case f != nil && blocked(f.err):
		return "CannotPark", f.err.Error() + instead
	case m.held && s.Action(o) == contract.Park && !s.Exclusive(o) && m.Running():
		return "CannotPark", "it cannot be parked, and Baton deletes the pods only of DestroyBeforeCreate workloads without " + workload.AnnotationCeiling
	case m.stalled:
		return "ControllerStalled", cmp.Or(m.lag(), "its controller has not deleted its pods") + "; check that its controller runs"
	case differ != "":
		return "LabelsDiffer", "it is kept from starting because " + differ
	case m.loose() && m.origin == nil && slices.ContainsFunc(m.allPods(), (*pod).relabelledInPlace):
		return "LabelsDiffer", "a pod of it was given another group's label, and stays in this group until it is replaced"
	case grace != "":
		return "GraceTooLong", grace
	case m.Settings.Fault != "":
		return "BadAnnotation", m.Settings.Fault
	case m.Parked() && s.Verdict.Rules.Observe:
		return "CannotRestore", "it was parked already, and a group that only observes restores nothing"
	}
	return "", ""
}
