package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/handover"
	"github.com/baton-k8s/baton/pkg/seat"
	"github.com/baton-k8s/baton/pkg/status"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	listPods = "kubectl get pods -A -l " + workload.LabelMember + "=GROUP"
	// leaveGroup completes a remedy that offers a workload's leaving as the other way out.
	leaveGroup = "annotate it " + workload.AnnotationLeave + "=true and take its label off"
	// reasonRunsOnStandby is the problem of a workload that an upgrade has left running without the seat.
	reasonRunsOnStandby = "RunsOnStandby"
)

func (e *exam) running(g Group) {
	available := meta.FindStatusCondition(g.Conditions, status.Available)
	if available == nil || g.object.Status.ObservedGeneration != g.object.Generation {
		e.add(Warning, "Try again. If it lasts, read: kubectl -n baton-system logs deploy/baton", "Baton has not yet acted on the latest change to it")
		return
	}
	switch g.State {
	case Running:
	case TooMany:
		e.add(Failure, g.stopExtraCopy(), "it runs in %s at once", strings.Join(g.exclusive(), " and "))
	case Starting:
		e.add(Warning, "If it lasts, look in that cluster: "+listPods+", and for workloads with no such pods, kubectl get deploy,sts,ds -A -l baton.dev/group=GROUP", "%s", available.Message)
	case Stopping:
		if c := unmet(g.Conditions, status.FailoverReady); c != nil && c.Reason == string(handover.ReasonCannotStop) {
			e.add(Failure, g.unblock(), "%s", c.Message)
			break
		}
		e.add(Warning, "Wait. To see what for: kubectl baton explain GROUP", "%s", cmp.Or(g.Blocked, "it is being handed over"))
	case FailingOver:
		e.add(Failure, g.unblock(), "%s", g.Blocked)
	case Unknown:
		const unsure = "this member cannot tell whether it runs"
		switch {
		case !e.cutOff():
			e.add(Failure, "If that has died, a failover follows by itself. If this lasts, ask it, with --context", unsure+": %s", available.Message)
		case len(e.Members) == 2:
			e.add(Failure, g.unblock(), unsure+": %s", available.Message)
		default: // The others have probably taken over, so nothing here may suggest force.
			e.add(Failure, "Ask another cluster, with --context", unsure)
		}
	case Undecided:
		e.add(Failure, "Apply the group to each of its clusters, and see that every voter is up", "%s", available.Message)
	case Down:
		e.add(Failure, g.unblock(), "no cluster holds its seat%s", prefixed(": ", g.Blocked))
	}
	if c := unmet(g.Conditions, status.Healthy); c != nil {
		e.add(Failure, "Mend the cause. For each check's result: kubectl baton explain GROUP", "its active is unhealthy: %s", c.Message)
	}
	for _, c := range g.Clusters {
		if len(c.LeftRunning) > 0 && !c.Silent {
			e.add(OK, "", "%s still runs %s, as its strategy allows. To stop that: kubectl baton park %s --in %[1]s", c.Name, handover.Some(c.LeftRunning), g.Name)
		}
	}
}

// stopExtraCopy is the remedy for a group that runs in more clusters than it has seats.
func (g Group) stopExtraCopy() string {
	for _, c := range RunningWithoutSeat(&g.object.Status) {
		if !c.Silent && c.Report.Problem == reasonRunsOnStandby {
			return problemRemedy(reasonRunsOnStandby, c.Name)
		}
	}
	return "Stop it by hand where it holds no seat, and run kubectl baton doctor there. To list its pods: " + listPods
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

// unblock is the remedy for what keeps the group from moving.
func (g Group) unblock() string {
	var reason handover.Reason
	if c := unmet(g.Conditions, status.FailoverReady); c != nil {
		reason = handover.Reason(c.Reason)
	}
	switch reason {
	case handover.ReasonNoQuorum:
		return "Bring the voters back. If you cannot, and it surely runs nowhere: kubectl baton force GROUP --to CLUSTER"
	case handover.ReasonPaused:
		return "kubectl baton resume GROUP"
	case handover.ReasonForced:
		return "Bring the voters back, which ends the force"
	case handover.ReasonBudgetSpent:
		return "Mend the cause, then: kubectl baton reset GROUP"
	case handover.ReasonPolicyError:
		return "Mend the policy, and try it with kubectl baton policy test"
	case handover.ReasonCannotStop:
		return "Mend the cause in the cluster that is named, and the handover goes on by itself. To list the pods there: " + listPods
	case handover.ReasonHeld:
		return "Wait: another cluster takes over by itself"
	case handover.ReasonDamped, handover.ReasonOneAtATime:
		return "Wait, or move it now: kubectl baton switch GROUP --to CLUSTER"
	case handover.ReasonNoFitStandby:
		return "Mend a standby, or end its drain. For why each is unfit: kubectl baton explain GROUP"
	default:
		return "For each cluster's rank and checks: kubectl baton explain GROUP"
	}
}

func (e *exam) specs(g Group) {
	if c := unmet(g.Conditions, status.SpecValid); c != nil {
		e.add(Failure, "Mend the group's spec, in every cluster", "%s", c.Message)
	}
	if c := unmet(g.Conditions, status.PolicyValid); c != nil {
		e.add(Failure, "Apply or mend the policy, and try it with kubectl baton policy test", "its policy fails: %s", c.Message)
	}
	if c := unmet(g.Conditions, status.InSync); c != nil {
		e.add(Warning, "Apply the same FailoverGroup and FailoverPolicy to every cluster", "%s", c.Message)
	}
	if c := unmet(g.Conditions, status.DNSAnswering); c != nil {
		e.add(Warning, "See that followDNS.url leads to a cluster's /id", "%s", c.Message)
	}
}

// WebhookRemedy is for an API server that cannot call the webhook.
const WebhookRemedy = "Let the control plane reach port 10250 of Baton's pods, and check: kubectl -n baton-system get pods,certificates"

func (e *exam) enforcement(g Group) {
	switch c := unmet(g.Conditions, status.Enforced); {
	case c == nil:
	case c.Reason == "Observing":
		e.add(Warning, "When status.workloads.wouldPark looks right in every cluster, set spec.mode to Enforce", "%s", c.Message)
	case c.Reason == "WebhookUnreachable":
		e.add(Failure, WebhookRemedy, "%s", c.Message)
	case strings.HasPrefix(c.Reason, "Webhook"):
		e.add(Failure, "Apply Baton's manifests again, and read: kubectl -n baton-system logs deploy/baton -c webhook", "%s", c.Message)
	default:
		e.add(Failure, cmp.Or(problemRemedy(c.Reason, cmp.Or(e.Self, "CLUSTER")), "Mend the workload that is named, or "+leaveGroup), "%s", c.Message)
	}
	for _, c := range g.Clusters {
		if c.Name != e.Self && !c.Silent && c.Report != nil && c.Report.Problem != "" {
			remedy := "For the cause, run kubectl baton doctor in " + c.Name + prefixed(". ", problemRemedy(c.Report.Problem, c.Name))
			e.add(Failure, remedy, "%s cannot enforce it: %s", c.Name, c.Report.Problem)
		}
	}
}

// problemRemedy returns the remedy for a problem that a cluster reports, or "" if its reason alone does not tell.
func problemRemedy(reason, cluster string) string {
	switch reason {
	case reasonRunsOnStandby:
		return "To stop the standby's copy: kubectl baton park GROUP --in " + cluster + ". If the workload should run in every cluster, " + leaveGroup
	case "LabelsDiffer":
		return "Give the workload the same label baton.dev/group in every cluster, and it starts by itself"
	case "GraceTooLong":
		return "Shorten the workload's terminationGracePeriodSeconds, or let its pods have a guard"
	default:
		return ""
	}
}

func (e *exam) workloads(g Group) {
	if c := unmet(g.Conditions, status.WorkloadsMatch); c != nil && g.Observe {
		e.add(Warning, "Do not apply them there yet, as a second copy would run. First set spec.mode to Enforce, in every cluster", "%s", c.Message)
	} else if c != nil {
		e.add(Failure, "Apply the same workloads to every cluster, or a failover will leave them behind", "%s", c.Message)
	}
	for _, c := range g.Clusters {
		if slices.Contains(g.Decided, c.Name) && !c.Silent && c.Report != nil && c.Report.Total == 0 {
			e.add(Warning, "Label them baton.dev/group=GROUP, in one of the group's namespaces", "it has no workloads in %s, its active", c.Name)
		}
	}
}

func (e *exam) guards(g Group) {
	const (
		roll   = "kubectl baton roll GROUP. Baton replaces pods by itself only in Deployments that have another Ready replica"
		optOut = "annotate the workload " + workload.AnnotationGuard + "=false"
	)
	switch c := meta.FindStatusCondition(g.Conditions, status.Guarded); {
	case c == nil:
	case c.Reason == status.ReasonUnguardedPods:
		e.add(Failure, "Mend any cause that is named, then: "+roll, "%s", c.Message)
	case c.Status == metav1.ConditionFalse:
		e.add(Failure, "Mend the cause. To run without a guard instead, "+optOut, "%s", c.Message)
	case c.Reason == status.ReasonPodsFailing:
		e.add(Warning, "Read the pods' logs and events. If the guard is the cause, "+optOut, "%s", c.Message)
	}
	for _, c := range g.Clusters {
		switch {
		case c.Name == e.Self || c.Silent || c.Report == nil:
		case c.Report.UnguardedPods > 0:
			e.add(Failure, "In "+c.Name+": "+roll, "pods with no guard in %s: %d", c.Name, c.Report.UnguardedPods)
		case c.Report.GuardFault && !g.Observe:
			e.add(Failure, "For the cause, run kubectl baton doctor in "+c.Name, "%s cannot guard its pods, or a guard keeps one from starting", c.Name)
		}
	}
	if guard := g.object.Spec.Guard; guard != nil && !*guard {
		e.add(OK, "", "spec.guard is false, so only the API server can stop its pods")
	}
}

func (e *exam) failover(g Group) {
	c := meta.FindStatusCondition(g.Conditions, status.FailoverReady)
	if c == nil || g.State != Running && g.State != Starting {
		return
	}
	reached, lost := e.voters()
	// The loss of an active that votes takes a voter too.
	voting := slices.ContainsFunc(e.Members, func(m Member) bool { return m.Voter && m.State == "Reachable" && slices.Contains(g.Decided, m.Name) })
	switch reason := handover.Reason(c.Reason); {
	case reason == handover.ReasonPaused, reason == handover.ReasonDamped, reason == handover.ReasonOneAtATime:
		e.add(Warning, g.unblock(), "%s", c.Message)
	case unmet(g.Conditions, status.FailoverReady) != nil:
		e.add(Failure, g.unblock(), "it could not move now: %s", c.Message)
	case voting && 2*(reached-1) <= reached+len(lost):
		remedy := "Add a witness, or a third cluster"
		if lost != nil {
			remedy = "Bring back " + handover.Some(lost)
		}
		e.add(Warning, remedy, "if the active died now, too few voters would be left to take over without force")
	case g.Observe:
		e.add(Skipped, "", "it only observes, so no failover would start or stop anything")
	case g.object.Spec.TTL != nil:
		e.add(OK, "", "%s", g.worstCase())
	}
}

// worstCase says how long a failover from a dead active takes.
func (g Group) worstCase() string {
	ttl, stop := g.object.Spec.TTL.Duration, time.Duration(0)
	for _, c := range g.Clusters {
		if slices.Contains(g.Decided, c.Name) && c.Report != nil {
			stop = max(stop, c.Report.StopTime.Duration)
		}
	}
	// A standby asks the voters once in each round.
	wait := (seat.Hold(ttl, stop) + seat.Round).Round(time.Second)
	text := fmt.Sprintf("if %s died, %s would start after about %s at worst (ttl %s, and %s for pods to stop)",
		handover.Some(g.Decided), cmp.Or(append(slices.Clip(g.Standbys), "a standby")...), wait, ttl, stop)
	if unmet(g.Conditions, status.InSync) != nil {
		text += ", or later while the clusters differ"
	}
	var slowest time.Duration
	for _, m := range g.object.Status.History {
		if o := m.Outcome; m.From != "" && o.StartedAt != nil && o.ReadyAt != nil {
			slowest = max(slowest, o.ReadyAt.Sub(o.StartedAt.Time))
		}
	}
	if slowest > 0 {
		text += fmt.Sprintf("; its workloads have then taken up to %s to be ready", slowest.Round(100*time.Millisecond))
	}
	return text
}
