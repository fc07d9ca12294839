// Package status tells people what Baton knows. It renders the status of each
// resource (group.go, conditions.go, steps.go, fleet.go), writes it and records events (writer.go), and
// serves the same facts as metrics (metrics.go). Nothing else writes any of them.
package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/drill"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/plain"
)

// MaxListed bounds each list of workloads in a status.
const MaxListed = 20

const (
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
	Schedule               drill.Schedule
}

// Render returns the status that the object should have.
func (g Group) Render(object *v1alpha1.FailoverGroup) v1alpha1.FailoverGroupStatus {
	return g.render(object, g.listedClusters())
}

// listedClusters returns at most maxClusters of the clusters, in their order.
func (g Group) listedClusters() []handover.ClusterStatus {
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
		Seats: toInt32(g.Seats), Blocked: cleanMessage(g.Blocked.Message), Workloads: g.workloads(), Conditions: slices.Clone(object.Status.Conditions),
	}
	if !g.DNSOnly {
		s.AttemptsLeft = new(toInt32(g.AttemptsLeft))
	}
	s.History, s.DrillsScheduledAt = Moves(g.History), metav1.NewTime(g.Schedule.Since)
	s.Steps, s.DataLoss = g.steps(), toLoss(g.Loss)
	for _, d := range g.Drills {
		s.Drills = append(s.Drills, v1alpha1.PassedDrill{Cluster: d.Cluster, At: metav1.Unix(d.At, 0)})
	}
	for _, o := range g.Orders {
		s.Orders = append(s.Orders, toOrder(o))
	}
	for _, o := range g.Outages {
		s.Outages = append(s.Outages, toOutage(o))
	}
	if t := g.Takeover; t.From != "" {
		s.Takeover = &v1alpha1.Takeover{From: t.From, To: t.To, Silent: t.Silent, RenewedAt: metav1.NewTime(t.RenewedAt), At: metav1.NewTime(t.At)}
	}
	s.Since, s.Reason = g.sinceAndReason(object.Status, s.History)
	for _, c := range clusters {
		cluster := v1alpha1.ClusterStatus{
			Name: c.Name, Phase: string(c.Phase), Rank: toInt32(c.Rank), Reason: c.Reason, Unhealthy: c.Unhealthy, Unfit: c.Unfit, Silent: c.Silent, Report: clusterReport(c),
			Rehearsal: rehearsal(c), Data: clusterData(c),
		}
		cluster.LeftRunning = c.LeftRunning[:min(len(c.LeftRunning), MaxListed)]
		for _, check := range c.Checks {
			cluster.Checks = append(cluster.Checks, v1alpha1.CheckStatus{Name: check.Name, Result: check.Result, Message: cleanMessage(check.Message)})
		}
		s.Clusters = append(s.Clusters, cluster)
	}
	setConditions(&s.Conditions, object.Generation, g.conditions(object.Spec.Data))
	return s
}

// Snapshot returns the object with a status that lists every cluster. From the stored status
// it takes only what a follower cannot know: what its own cluster's rehearsals have shown, and
// that a group with no active waits for its data loss to be accepted.
func (g Group) Snapshot(object v1alpha1.FailoverGroup, stored v1alpha1.FailoverGroupStatus) v1alpha1.FailoverGroup {
	object.Status = v1alpha1.FailoverGroupStatus{}
	if object.Status = g.render(&object, g.Clusters); !g.moved() {
		object.Status.Since = nil // Only a stored status remembers it.
	}
	isSelf := func(c v1alpha1.ClusterStatus) bool { return c.Name == g.Self && c.Rehearsal != nil }
	if i, j := slices.IndexFunc(object.Status.Clusters, isSelf), slices.IndexFunc(stored.Clusters, isSelf); g.Follower && i >= 0 && j >= 0 {
		object.Status.Clusters[i].Rehearsal, object.Status.Clusters[i].Unfit = stored.Clusters[j].Rehearsal, stored.Clusters[j].Unfit
	}
	if s := &object.Status; g.Follower && stored.DataLoss != nil && len(s.Active) == 0 && s.Term == stored.Term {
		s.DataLoss, s.Blocked = stored.DataLoss, stored.Blocked
	}
	return object
}

// moved reports whether the latest move explains who is active.
func (g Group) moved() bool {
	return g.Why == "" && len(g.History) > 0 && slices.Contains(g.Active, g.History[0].To)
}

// FromGossip returns a group as a witness knows it, with no spec and only what gossip can show.
func (g Group) FromGossip() v1alpha1.FailoverGroup {
	object := v1alpha1.FailoverGroup{ObjectMeta: metav1.ObjectMeta{Name: g.Name}}
	if g.Observe {
		object.Spec.Mode = v1alpha1.ModeObserve
	}
	object = g.Snapshot(object, v1alpha1.FailoverGroupStatus{})
	setConditions(&object.Status.Conditions, 0, []condition{g.available(), g.healthy()})
	return object
}

func clusterReport(c handover.ClusterStatus) *v1alpha1.ClusterReport {
	if !c.Reported {
		return nil
	}
	r := &v1alpha1.ClusterReport{
		Total: toInt32(len(c.Workloads)), UnguardedPods: toInt32(c.Unguarded), StopTime: metav1.Duration{Duration: c.StopTime}, Problem: cleanMessage(c.Problem),
		GuardFault: c.GuardFault,
	}
	for _, w := range c.Workloads {
		if w.Running {
			r.Running, r.Ready, r.Exclusive = r.Running+1, r.Ready+toInt32(boolToInt(w.Ready)), r.Exclusive+toInt32(boolToInt(exclusive(w)))
		}
		r.Schedules, r.Halted = r.Schedules+toInt32(boolToInt(w.Running && w.Ready && w.Scheduled)), r.Halted+toInt32(boolToInt(w.Halted))
	}
	if c.Phase == handover.Starting || c.Phase == handover.Active || c.Phase == handover.Forced {
		r.NotRunning = notRunning(c.Workloads)
	}
	return r
}

// notRunning returns the first of an active's workloads that do not do their work, the worst first.
func notRunning(workloads []contract.Workload) []v1alpha1.WorkloadState {
	var down, degraded, waiting, halted []v1alpha1.WorkloadState
	for _, w := range workloads {
		switch s := (v1alpha1.WorkloadState{Key: w.Key, Cause: cleanMessage(w.Cause), HaltedIn: w.HaltedIn}); {
		case w.Halted:
			s.State = v1alpha1.WorkloadHalted
			halted = append(halted, s)
		case w.Waiting:
			s.State = v1alpha1.WorkloadWaiting
			waiting = append(waiting, s)
		case w.Partial:
			s.State = v1alpha1.WorkloadDegraded
			degraded = append(degraded, s)
		case !w.Ready || w.Cause != "":
			s.State = v1alpha1.WorkloadDown
			down = append(down, s)
		}
	}
	all := slices.Concat(down, degraded, waiting, halted)
	return all[:min(len(all), MaxListed)]
}

// exclusive reports whether a workload runs, and must do so only in an active cluster.
func exclusive(w contract.Workload) bool {
	return w.Running && w.Strategy == contract.DestroyBeforeCreate
}

// sinceAndReason returns since when, and why, the actives are what they are.
func (g Group) sinceAndReason(old v1alpha1.FailoverGroupStatus, history []v1alpha1.Move) (*metav1.Time, string) {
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
	w := &v1alpha1.WorkloadsStatus{Total: toInt32(len(g.Report.Workloads)), WouldPark: g.Report.WouldPark[:min(len(g.Report.WouldPark), MaxListed)]}
	w.UnguardedPods, w.RollablePods = toInt32(g.Report.Guards.Unguarded), g.Report.Guards.Rollable
	seatless := g.Phase == handover.Standby || g.Phase == handover.Waiting || g.Phase == handover.Lapsed
	for _, workload := range g.Report.Workloads {
		if workload.Ready {
			w.Ready++
		}
		if !workload.Running {
			continue
		}
		w.Running++
		if seatless && !g.Observe && workload.Strategy != contract.DestroyBeforeCreate && len(w.LeftRunning) < MaxListed {
			w.LeftRunning = append(w.LeftRunning, workload.Key)
		}
	}
	return w
}

// cleanMessage rewords a message for people, and puts it on one line of bounded length.
func cleanMessage(message string) string {
	message = strings.ReplaceAll(plain.Text(message), "\n", "; ")
	if len(message) > maxMessage {
		return strings.ToValidUTF8(message[:maxMessage], "") + "…"
	}
	return message
}

func toInt32(n int) int32 { return int32(n) } //nolint:gosec // Counts are far below 2^31.
