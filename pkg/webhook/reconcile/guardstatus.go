package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/guards"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

const (
	// holdingNotice is how long a guard may hold a pod that this cluster may run before that is a fault.
	holdingNotice = 10 * time.Second
	// refusalNotice is how long the status names a refused pod, unless its controller tries again.
	refusalNotice = 5 * time.Minute
	// eventRepeat is the least time between two events of one reason about one pod.
	eventRepeat = 10 * time.Minute
)

// A guardSurvey gathers what one patrol finds in one group.
type guardSurvey struct {
	*patrol
	stance        workload.DesiredState
	status        guardStatus
	faults, hints map[string]struct{}
	rollable      []guards.Eviction
	deployments   []guards.Deployment
}

func (r *patrol) surveyGroup(group groupMembers) guardStatus {
	g := guardSurvey{patrol: r, stance: group.stance, faults: map[string]struct{}{}, hints: map[string]struct{}{}}
	if rules := g.stance.Verdict.Rules; rules.Guard {
		for _, namespace := range rules.Namespaces {
			if namespace != "*" && namespace != r.s.cfg.Namespace {
				r.want(namespace, "")
			}
		}
	}
	for _, m := range group.members {
		if g.stance.Stops(m.Object) && !m.Finished {
			g.surveyMember(m)
		}
	}
	if cause, noted := r.s.recent.Get(refusedPod(group.name)); noted {
		refusal, _ := cause.(podRefusal)
		g.status.cannotStart = cmp.Or(g.status.cannotStart, refusal.text)
		g.fault(refusal.text)
		r.recheck(holdingNotice)
	}
	if r.lack != nil && g.stance.Verdict.Rules.Guard {
		g.status.Faults, g.status.cannotStart = []string{r.lack.Error()}, r.lack.Error()
		return g.status
	}
	slices.SortStableFunc(g.rollable, func(a, b guards.Eviction) int { return a.Created.Compare(b.Created) })
	for _, pod := range g.rollable[:min(len(g.rollable), maxRollable)] {
		g.status.Rollable = append(g.status.Rollable, pod.Namespace+"/"+pod.Name)
	}
	g.status.Faults, g.status.Hints = firstFew(g.faults), firstFew(g.hints)
	if len(g.rollable) > 0 {
		r.roll(g.deployments)
	}
	return g.status
}

func firstFew(texts map[string]struct{}) []string {
	sorted := slices.Sorted(maps.Keys(texts))
	if len(sorted) > maxCases {
		return append(sorted[:maxCases], fmt.Sprintf("and %d more", len(texts)-maxCases))
	}
	return sorted
}

func (g *guardSurvey) fault(text string) {
	if text != "" {
		g.faults[text] = struct{}{}
	}
}

func (g *guardSurvey) surveyMember(m member) {
	namespace, wanted, runs := m.Ref.Namespace, g.stance.Guards(m.Object), g.stance.Action(m.Object) == contract.Run
	if cause := g.s.reach.cause.Load(); cause != nil && g.s.needsAdmission(m, g.stance) {
		g.status.cannotStart = "its API server cannot call Baton's webhook, and so refuses the group's new pods"
	}
	for _, pod := range m.pods {
		if !g.guarded(m, pod.guard) {
			g.status.unguardedGrace = max(g.status.unguardedGrace, pod.grace)
		}
	}
	if !wanted {
		return
	}
	g.want(namespace, inject.AsUser)
	if _, known := g.s.canaries.finding(site{namespace, inject.AsRoot}, g.kit); !known {
		g.want(namespace, inject.AsRoot)
	}
	siteFault, _ := g.siteFault(site{namespace, inject.AsUser})
	g.fault(siteFault)
	refusal := g.refusal(m)
	if g.fault(refusal); g.stance.RequiresGuard(m.Object) {
		g.status.cannotStart = cmp.Or(g.status.cannotStart, refusal)
	}

	d := guards.Deployment{Namespace: namespace, Wanted: int(m.Pods())}
	for _, pod := range m.pods {
		p := guards.Pod{
			Name: pod.name, UID: pod.uid, Created: pod.created, ReadyAt: pod.readyAt, Ready: pod.ready, Terminating: pod.terminating(), Guarded: g.guarded(m, pod.guard),
		}
		if !p.Terminating && pod.guard.Armed() && runs {
			g.explain(m, pod)
		}
		if !p.Terminating && !p.Guarded && (pod.guard.Group != "" || !pod.guard.OptedOut) {
			g.status.Unguarded++
			fault, proven := g.whyUnguarded(m, pod.guard)
			if g.fault(fault); proven && refusal == "" && g.stance.RequiresGuard(m.Object) && runs && !pod.runsToEnd && !m.Bare() && m.origin == nil {
				g.rollable = append(g.rollable, guards.Eviction{Namespace: namespace, Pod: p})
				p.Replaceable = !pod.guard.OptedOut // A guard that was released by hand is left to the user.
			}
		}
		d.Pods = append(d.Pods, p)
	}
	if m.Ref.Kind == "Deployment" && !m.Kind.Custom && runs && m.synced && m.Running() {
		if g.deployments = append(g.deployments, d); d.Rolling() {
			g.status.rolling = append(g.status.rolling, m.Key)
		}
	}
}

func (r *patrol) guarded(m member, g inject.GuardStatus) bool {
	return g.Armed() && g.Group == m.Group && g.Key == r.kit.Key
}

// refusal says why a member's new pods cannot be created with a guard, or is empty.
func (r *patrol) refusal(m member) string {
	switch {
	case m.template != nil && m.template.Obstacle != "":
		return obstacleFault(m, m.template.Obstacle)
	case r.quotaFaults[m.Ref.Namespace] != "":
		return r.quotaFaults[m.Ref.Namespace] + "; " + workload.OptOut
	}
	return ""
}

// refusedPod is the key, a group's name, under which Sweeper.recent holds a podRefusal.
type refusedPod string

type podRefusal struct{ key, text string }

// NoteRefusal has the group's status say why a member's pod was refused for its guard. An empty cause ends that.
// It is for a member with no template, of which a patrol can tell nothing until there is a pod.
func (s *Sweeper) NoteRefusal(o *workload.Object, cause string) {
	stored, _ := s.recent.Get(refusedPod(o.Group))
	last, _ := stored.(podRefusal)
	switch {
	case cause != "" && !o.Bare() && s.inventory.cached(o).template == nil:
		s.recent.Set(refusedPod(o.Group), podRefusal{o.Key, "a pod of " + o.Key + " was refused: " + cause + "; " + workload.OptOut}, refusalNotice)
	case last.key == o.Key:
		s.recent.Delete(refusedPod(o.Group))
	default:
		return
	}
	s.warden.alarm.ring()
}

func obstacleFault(m member, obstacle string) string {
	return m.Key + " cannot be guarded: " + obstacle + "; " + workload.OptOut
}

// whyUnguarded returns what a replacement would not mend, and whether a canary has shown that it would mend the rest.
func (r *patrol) whyUnguarded(m member, g inject.GuardStatus) (fault string, proven bool) {
	if g.Obstacle != "" {
		return obstacleFault(m, g.Obstacle), false
	}
	r.want(m.Ref.Namespace, g.Form)
	return r.siteFault(site{m.Ref.Namespace, g.Form})
}

func (r *patrol) siteFault(at site) (fault string, proven bool) {
	f, known := r.s.canaries.finding(at, r.kit)
	if known && f.Fault != "" {
		return "guarded pods may not start in namespace " + at.namespace + ": " + f.Fault, false
	}
	return "", known
}

// explain says, in the pod's events and in the group's status, why a guard keeps a pod from running, or may.
func (g *guardSurvey) explain(m member, pod *pod) {
	sight := pod.guard
	switch {
	case sight.Holding && !g.guarded(m, sight) && pod.owner != (workload.Ref{}) && g.lack == nil:
		// Its guard is that of another group or another installation, and will never let it run.
		if g.outlasts(hitch{pod.uid, true}, holdingNotice) {
			g.do(func(ctx context.Context) error { return g.s.deletePod(ctx, m.Ref.Namespace, pod.name, pod.uid, nil) })
		}
	case sight.Fault != "":
		if g.outlasts(hitch{pod.uid, false}, holdingNotice) {
			g.doubt(m, sight)
			g.fault(g.tell(m, pod, "GuardCannotStart",
				fmt.Sprintf("its guard cannot start (%s); make sure that image %s can be pulled in namespace %s", sight.Fault, g.kit.Image, m.Ref.Namespace)))
		}
	case sight.Holding:
		if g.outlasts(hitch{pod.uid, true}, holdingNotice) {
			g.doubt(m, sight)
			g.fault(g.tell(m, pod, "GuardHolding", fmt.Sprintf(
				"its guard holds it, as it gets no answer from %s/UDP; let pods labelled %s=true reach Baton's pods on that port, as with a NetworkPolicy",
				g.kit.Address, workload.LabelGuarded)))
		}
	case sight.Failing != "" && !slices.ContainsFunc(m.pods, worksWithGuard):
		g.hints[g.tell(m, pod, "GuardMayInterfere",
			"container "+sight.Failing+" has failed; the guard is the cause only if the program must be PID 1, and then, "+workload.OptOut)] = struct{}{}
	}
}

func worksWithGuard(p *pod) bool { return p.ready && p.guard.Armed() }

// doubt has the namespace's canary run again.
func (r *patrol) doubt(m member, g inject.GuardStatus) {
	r.s.canaries.doubted[site{m.Ref.Namespace, g.Form}] = true
}

// podEvent is the key under which Sweeper.recent notes an event.
type podEvent struct {
	pod    types.UID
	reason string
}

// tell records an event on a pod, and returns the same for the group's status.
func (r *patrol) tell(m member, pod *pod, reason, text string) string {
	key := podEvent{pod.uid, reason}
	if _, told := r.s.recent.Get(key); r.acting && !told {
		r.s.recent.Set(key, nil, eventRepeat)
		r.s.events.Event(podReference(m.Ref.Namespace, pod.name, pod.uid), corev1.EventTypeWarning, reason, "Baton: "+text)
	}
	return "a pod of " + m.Key + " does not run: " + text
}

func podReference(namespace, name string, uid types.UID) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: name, UID: uid}
}
