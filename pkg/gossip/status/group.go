// Package status tells people what Baton knows. It renders the status of each
// resource (group.go, fleet.go), writes it and records events (writer.go), and
// serves the same facts as metrics (metrics.go). Nothing else writes any of them.
package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/plain"
)

// The conditions of a FailoverGroup. Each is True when all is well.
const (
	// Available: the seats are filled, and the actives' workloads are ready.
	Available = "Available"
	// Healthy: no active is unhealthy.
	Healthy = "Healthy"
	// FailoverReady: the group could move now if it had to.
	FailoverReady = "FailoverReady"
	// PolicyValid: the policy exists and evaluates.
	PolicyValid = "PolicyValid"
	// SpecValid: all of the spec could be used. A Fleet has it too.
	SpecValid = "SpecValid"
	// InSync: the other clusters have the same spec and policy. A Fleet has it too.
	InSync = "InSync"
	// WorkloadsMatch: every cluster has all of the active's workloads.
	WorkloadsMatch = "WorkloadsMatch"
	// Enforced: this cluster can park and restore all of the group's workloads.
	Enforced = "Enforced"
	// Guarded: this cluster's DestroyBeforeCreate pods have a guard, and new ones will.
	Guarded = "Guarded"
	// DNSAnswering: the last poll of followDNS.url succeeded.
	DNSAnswering = "DNSAnswering"
)

// ReasonStopped leaves Available True: the workloads are stopped on purpose, and none but schedules runs.
const ReasonStopped = "StoppedOnPurpose"

// Reasons of the condition Guarded.
const (
	// ReasonUnguardedPods makes it False: some pods lack their guard.
	ReasonUnguardedPods = "UnguardedPods"
	// ReasonPodsFailing leaves it True: some guarded pods keep failing, which the guard may have caused.
	ReasonPodsFailing = "GuardedPodsFailing"
)

const (
	maxListed  = 20
	maxMessage = 2048
	// maxClusters is how many a status lists, and nextInLine how many of the best standbys are surely among them.
	maxClusters = 32
	nextInLine  = 5
)

// Group is all that is known of one group.
type Group struct {
	handover.Status
	// SpecError and DNSError are empty if there is none.
	SpecError, DNSError string
	// Enforcing says that the webhook process is connected.
	Enforcing bool
	// WantsGuard and FollowsDNS are from the spec.
	WantsGuard, FollowsDNS bool
}

// Render returns the status that the object should have.
func (g Group) Render(object *v1alpha1.FailoverGroup) v1alpha1.FailoverGroupStatus {
	return g.render(object, g.notable())
}

// notable returns at most maxClusters of the clusters, in their order.
func (g Group) notable() []handover.ClusterStatus {
	if len(g.Clusters) <= maxClusters {
		return g.Clusters
	}
	chosen := map[string]bool{}
	for _, wanted := range []func(int, *handover.ClusterStatus) bool{
		func(_ int, c *handover.ClusterStatus) bool {
			return c.Name == g.Self || slices.Contains(g.Active, c.Name)
		},
		func(_ int, c *handover.ClusterStatus) bool {
			return c.Running > 0 || len(g.History) > 0 && c.Name == g.History[0].From
		},
		func(i int, _ *handover.ClusterStatus) bool { return i < len(g.Active)+nextInLine },
		func(_ int, c *handover.ClusterStatus) bool {
			return !c.Fit() || c.Problem != "" || c.Unguarded > 0 || c.GuardFault
		},
		func(int, *handover.ClusterStatus) bool { return true },
	} {
		for i := range g.Clusters {
			if c := &g.Clusters[i]; len(chosen) < maxClusters && wanted(i, c) {
				chosen[c.Name] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(g.Clusters), func(c handover.ClusterStatus) bool { return !chosen[c.Name] })
}

func (g Group) render(object *v1alpha1.FailoverGroup, clusters []handover.ClusterStatus) v1alpha1.FailoverGroupStatus {
	s := v1alpha1.FailoverGroupStatus{
		ObservedGeneration: object.Generation, Mode: object.Spec.Mode,
		Active: g.Active, ActiveNames: strings.Join(g.Active, ","), Phase: string(g.Phase), Term: int64(g.Term), //nolint:gosec // Terms are below 2^53.
		Seats: count(g.Seats), Blocked: clip(g.Blocked.Message), Workloads: g.workloads(), Conditions: slices.Clone(object.Status.Conditions),
	}
	if !g.DNSOnly {
		s.AttemptsLeft = new(count(g.AttemptsLeft))
	}
	for _, m := range g.History {
		s.History = append(s.History, toMove(m))
	}
	for _, o := range g.Outages {
		s.Outages = append(s.Outages, toOutage(o))
	}
	if t := g.Takeover; t.From != "" {
		s.Takeover = &v1alpha1.Takeover{From: t.From, To: t.To, Silent: t.Silent, RenewedAt: metav1.NewTime(t.RenewedAt), At: metav1.NewTime(t.At)}
	}
	s.Since, s.Reason = g.why(object.Status, s.History)
	for _, c := range clusters {
		cluster := v1alpha1.ClusterStatus{
			Name: c.Name, Phase: string(c.Phase), Rank: count(c.Rank), Reason: c.Reason, Unhealthy: c.Unhealthy, Unfit: c.Unfit, Silent: c.Silent, Report: report(c),
		}
		cluster.LeftRunning = c.LeftRunning[:min(len(c.LeftRunning), maxListed)]
		for _, check := range c.Checks {
			cluster.Checks = append(cluster.Checks, v1alpha1.CheckStatus{Name: check.Name, Result: check.Result, Message: clip(check.Message)})
		}
		s.Clusters = append(s.Clusters, cluster)
	}
	setConditions(&s.Conditions, object.Generation, g.conditions())
	return s
}

// Snapshot returns the object with a status that lists every cluster, and owes nothing to the one that it has.
func (g Group) Snapshot(object v1alpha1.FailoverGroup) v1alpha1.FailoverGroup {
	object.Status = v1alpha1.FailoverGroupStatus{}
	if object.Status = g.render(&object, g.Clusters); !g.moved() {
		object.Status.Since = nil // Only a stored status remembers it.
	}
	return object
}

// moved says that the latest move explains who is active.
func (g Group) moved() bool {
	return g.Why == "" && len(g.History) > 0 && slices.Contains(g.Active, g.History[0].To)
}

// Hearsay returns a group as a witness knows it, with no spec and only what gossip can show.
func (g Group) Hearsay() v1alpha1.FailoverGroup {
	object := v1alpha1.FailoverGroup{ObjectMeta: metav1.ObjectMeta{Name: g.Name}}
	if g.Observe {
		object.Spec.Mode = v1alpha1.ModeObserve
	}
	object = g.Snapshot(object)
	setConditions(&object.Status.Conditions, 0, []condition{g.available(), g.healthy()})
	return object
}

func report(c handover.ClusterStatus) *v1alpha1.ClusterReport {
	if !c.Reported {
		return nil
	}
	r := &v1alpha1.ClusterReport{
		Total: count(len(c.Workloads)), UnguardedPods: count(c.Unguarded), StopTime: metav1.Duration{Duration: c.StopTime}, Problem: clip(c.Problem),
		GuardFault: c.GuardFault,
	}
	for _, w := range c.Workloads {
		if w.Running {
			r.Running, r.Ready, r.Exclusive = r.Running+1, r.Ready+count(bit(w.Ready)), r.Exclusive+count(bit(exclusive(w)))
		}
		r.Schedules, r.Halted = r.Schedules+count(bit(w.Running && w.Ready && w.Scheduled)), r.Halted+count(bit(w.Halted))
	}
	if c.Phase == handover.Starting || c.Phase == handover.Active || c.Phase == handover.Forced {
		r.NotRunning = notRunning(c.Workloads)
	}
	return r
}

// notRunning returns the first of an active's workloads that do not do their work, the worst first.
func notRunning(workloads []contract.Workload) []v1alpha1.WorkloadState {
	var down, degraded, halted []v1alpha1.WorkloadState
	for _, w := range workloads {
		switch s := (v1alpha1.WorkloadState{Key: w.Key, Cause: clip(w.Cause), HaltedIn: w.HaltedIn}); {
		case w.Halted:
			s.State = v1alpha1.WorkloadHalted
			halted = append(halted, s)
		case w.Partial:
			s.State = v1alpha1.WorkloadDegraded
			degraded = append(degraded, s)
		case !w.Ready || w.Cause != "":
			s.State = v1alpha1.WorkloadDown
			down = append(down, s)
		}
	}
	all := slices.Concat(down, degraded, halted)
	return all[:min(len(all), maxListed)]
}

// exclusive says that a workload runs, and must do so only in an active cluster.
func exclusive(w contract.Workload) bool {
	return w.Running && w.Strategy == contract.DestroyBeforeCreate
}

func (g Group) conditions() []condition {
	conditions := []condition{g.available(), g.enforced(), faultless(SpecValid, "Invalid", g.SpecError)}
	if !g.DNSOnly {
		conditions = append(conditions, g.healthy(), g.failoverReady(), faultless(PolicyValid, "PolicyError", g.PolicyError),
			faultless(InSync, "Differs", handover.Some(g.Differences)), faultless(WorkloadsMatch, "Missing", strings.Join(g.Missing, "; ")))
	}
	if !g.DNSOnly && !g.Observe && g.WantsGuard {
		conditions = append(conditions, g.guarded())
	}
	if g.FollowsDNS {
		conditions = append(conditions, faultless(DNSAnswering, "PollFailed", g.DNSError))
	}
	return conditions
}

func (g Group) why(old v1alpha1.FailoverGroupStatus, history []v1alpha1.Move) (*metav1.Time, string) {
	reason := g.Why
	switch {
	case g.moved():
		return &history[0].At, history[0].Message
	case reason == "" && len(g.Active) > 0: // The move is recorded once the last active has had its say.
		reason = cmp.Or(g.Vacated, strings.Join(g.Active, ", ")+" has just taken over")
	case reason == "" && len(g.Active) == 0 && len(history) > 0:
		reason = cmp.Or(g.Vacated, history[0].To+" was the last active")
	}
	switch {
	case reason == "" && len(g.Active) == 0:
		return nil, ""
	case slices.Equal(old.Active, g.Active) && old.Since != nil:
		return old.Since, reason
	default:
		return new(metav1.NewTime(time.Now().Truncate(time.Second))), reason
	}
}

func (g Group) workloads() *v1alpha1.WorkloadsStatus {
	if g.Report.Group == "" {
		return nil
	}
	w := &v1alpha1.WorkloadsStatus{Total: count(len(g.Report.Workloads)), WouldPark: g.Report.WouldPark[:min(len(g.Report.WouldPark), maxListed)]}
	w.UnguardedPods, w.RollablePods = count(g.Report.Guards.Unguarded), g.Report.Guards.Rollable
	seatless := g.Phase == handover.Standby || g.Phase == handover.Waiting || g.Phase == handover.Lapsed
	for _, workload := range g.Report.Workloads {
		if workload.Ready {
			w.Ready++
		}
		if !workload.Running {
			continue
		}
		w.Running++
		if seatless && !g.Observe && workload.Strategy != contract.DestroyBeforeCreate && len(w.LeftRunning) < maxListed {
			w.LeftRunning = append(w.LeftRunning, workload.Key)
		}
	}
	return w
}

func (g Group) available() condition {
	if len(g.Active) == 0 {
		if g.Phase == handover.Undecided {
			return condition{Available, false, "Undecided", cmp.Or(g.Blocked.Message, "the group has not been decided yet")}
		}
		return condition{Available, false, "NoActive", cmp.Or(g.Blocked.Message, "no cluster is active")}
	}
	runs, halted := false, false
	for _, c := range g.Clusters {
		if !slices.Contains(g.Active, c.Name) {
			continue
		}
		switch unready := handover.NotReady(c.Workloads); {
		case c.Phase == "":
			return condition{Available, false, "Unheard", c.Name + " is active, but does not answer"}
		case c.Phase == handover.Stopping:
			return condition{Available, false, "NotReady", c.Name + " is handing the group over"}
		case unready != "":
			return condition{Available, false, "NotReady", c.Name + " is active, but these are not ready: " + unready}
		case c.Phase != handover.Active && c.Phase != handover.Forced:
			return condition{Available, false, "NotReady", c.Name + " is active, but has not started its workloads yet"}
		}
		for _, w := range c.Workloads {
			runs, halted = runs || w.Running && !w.Scheduled, halted || w.Halted && !w.Scheduled
		}
		// A group that has only schedules runs for as long as one of them does.
		halted = halted || !slices.ContainsFunc(c.Workloads, func(w contract.Workload) bool { return w.Running }) &&
			slices.ContainsFunc(c.Workloads, func(w contract.Workload) bool { return w.Halted })
	}
	if halted && !runs {
		return condition{Available, true, ReasonStopped, "active in " + strings.Join(g.Active, ", ") + ", where its workloads are stopped on purpose"}
	}
	return condition{Available, true, "Running", "active in " + strings.Join(g.Active, ", ")}
}

func (g Group) healthy() condition {
	var faults []string
	for _, c := range g.Clusters {
		if slices.Contains(g.Active, c.Name) && len(c.Unhealthy) > 0 {
			faults = append(faults, c.Name+": "+strings.Join(c.Unhealthy, "; "))
		}
	}
	return faultless(Healthy, "Unhealthy", strings.Join(faults, "; "))
}

func (g Group) failoverReady() condition {
	if g.Blocked.Reason != "" {
		return condition{FailoverReady, false, string(g.Blocked.Reason), g.Blocked.Message}
	}
	if standbys := g.fitStandbys(); len(standbys) > 0 {
		return condition{FailoverReady, true, "FitStandby", handover.Some(standbys) + " could take over"}
	}
	return condition{FailoverReady, false, string(handover.ReasonNoFitStandby), "no other cluster is live, healthy and fit"}
}

func (g Group) fitStandbys() []string {
	var names []string
	for _, c := range g.Clusters {
		if c.Fit() && !slices.Contains(g.Active, c.Name) {
			names = append(names, c.Name)
		}
	}
	return names
}

func (g Group) enforced() condition {
	switch {
	case !g.Enforcing:
		return condition{Enforced, false, "WebhookDown", "Baton's container webhook is down, or not ready"}
	case len(g.Report.Problems) > 0:
		messages := make([]string, len(g.Report.Problems))
		for i, p := range g.Report.Problems {
			messages[i] = p.Message
		}
		return condition{Enforced, false, g.Report.Problems[0].Reason, strings.Join(messages, "; ")}
	case g.Observe:
		return condition{Enforced, false, "Observing", fmt.Sprintf("the mode is Observe; Enforce would park %d workloads here", len(g.Report.WouldPark))}
	default:
		return faultless(Enforced, "", "")
	}
}

func (g Group) guarded() condition {
	guards := g.Report.Guards
	causes := slices.Concat(guards.Faults, guards.Hints)
	switch {
	case guards.Unguarded > 0:
	case len(guards.Faults) > 0:
		return condition{Guarded, false, "CannotGuard", strings.Join(causes, "; ")}
	case len(guards.Hints) > 0:
		return condition{Guarded, true, ReasonPodsFailing, strings.Join(causes, "; ")}
	default:
		return faultless(Guarded, "", "")
	}
	if len(guards.Rollable) > 0 {
		causes = append([]string{"kubectl baton roll " + g.Name + " replaces those that can have one"}, causes...)
	}
	return condition{Guarded, false, ReasonUnguardedPods, strings.Join(append([]string{fmt.Sprintf("pods with no guard: %d", guards.Unguarded)}, causes...), "; ")}
}

type condition struct {
	kind            string
	ok              bool
	reason, message string
}

// faultless is True if fault is empty.
func faultless(kind, reason, fault string) condition {
	if fault == "" {
		return condition{kind, true, "OK", ""}
	}
	return condition{kind, false, reason, fault}
}

// setConditions makes list hold exactly the given conditions, and keeps the times of those that stay the same.
func setConditions(list *[]metav1.Condition, generation int64, conditions []condition) {
	*list = slices.DeleteFunc(*list, func(old metav1.Condition) bool {
		return !slices.ContainsFunc(conditions, func(c condition) bool { return c.kind == old.Type })
	})
	for _, c := range conditions {
		status := metav1.ConditionFalse
		if c.ok {
			status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(list, metav1.Condition{Type: c.kind, Status: status, Reason: c.reason, Message: clip(c.message), ObservedGeneration: generation})
	}
}

func clip(message string) string {
	message = strings.ReplaceAll(plain.Text(message), "\n", "; ")
	if len(message) > maxMessage {
		return strings.ToValidUTF8(message[:maxMessage], "") + "…"
	}
	return message
}

func count(n int) int32 { return int32(n) } //nolint:gosec // Counts are far below 2^31.
