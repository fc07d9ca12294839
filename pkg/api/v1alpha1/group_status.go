package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// FailoverGroupStatus is the group as this cluster last saw it. It stays as it
// is if Baton stops here; kubectl baton status says whether it is current.
type FailoverGroupStatus struct {
	// ObservedGeneration is the metadata.generation that Baton last acted on.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Mode is the mode that the rest was decided in.
	// +optional
	Mode Mode `json:"mode,omitempty"`
	// Active names the clusters that hold a seat.
	// +optional
	// +listType=atomic
	Active []string `json:"active,omitempty"`
	// ActiveNames is Active joined by commas, for kubectl get.
	// +optional
	ActiveNames string `json:"activeNames,omitempty"`
	// Phase is this cluster's: Undecided, Standby, Waiting, Starting, Active,
	// Stopping, Lapsed or Forced.
	// +optional
	Phase string `json:"phase,omitempty"`
	// Term is the highest term won for any of the group's seats.
	// +optional
	Term int64 `json:"term,omitempty"`
	// Seats is how many clusters may be active: the lowest maxActive among them.
	// +optional
	Seats int32 `json:"seats,omitempty"`
	// Since is when the group last moved.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
	// Reason says why it moved.
	// +optional
	Reason string `json:"reason,omitempty"`
	// Blocked says what keeps the group from moving, or from being able to.
	// +optional
	Blocked string `json:"blocked,omitempty"`
	// Takeover is set while a failover waits until the old active's pods must have stopped.
	// +optional
	Takeover *Takeover `json:"takeover,omitempty"`
	// Steps are those of the move that is under way, in order. The last one has not ended.
	// +optional
	// +listType=atomic
	Steps []Step `json:"steps,omitempty"`

	// DataLoss is set while a takeover waits for an AcceptLoss order.
	// +optional
	DataLoss *DataLoss `json:"dataLoss,omitempty"`

	// AttemptsLeft is what remains of spec.damping.attempts.
	// +optional
	AttemptsLeft *int32 `json:"attemptsLeft,omitempty"`
	// Workloads counts this cluster's workloads.
	// +optional
	Workloads *WorkloadsStatus `json:"workloads,omitempty"`
	// Clusters are the group's clusters, the best ranked first. Of more than 32, it lists
	// this one, the actives, those that run workloads, the best ranked and the troubled.
	// +optional
	// +listType=atomic
	Clusters []ClusterStatus `json:"clusters,omitempty"`
	// History holds the latest moves, the newest first.
	// +optional
	// +listType=atomic
	History []Move `json:"history,omitempty"`
	// Outages holds the latest outages that ended with no move, the newest first.
	// +optional
	// +listType=atomic
	Outages []Outage `json:"outages,omitempty"`
	// Orders holds the latest orders for the group, and the latest drains and their ends, the newest first.
	// +optional
	// +listType=atomic
	Orders []AcceptedOrder `json:"orders,omitempty"`
	// Drills has each cluster's last passed drill, the newest first.
	// +optional
	// +listType=atomic
	Drills []PassedDrill `json:"drills,omitempty"`
	// DrillsScheduledAt is when this cluster first saw spec.drill. Earlier slots do not count.
	// +optional
	DrillsScheduledAt metav1.Time `json:"drillsScheduledAt,omitzero"`
	// Conditions are Available, Healthy, FailoverReady, StandbyReady, PolicyValid, SpecValid,
	// InSync, WorkloadsMatch, Enforced, Guarded and DNSAnswering. Each is True when all is well.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Takeover is a failover that has yet to start. Its times are by this cluster's clock.
type Takeover struct {
	// From is the cluster that has stopped renewing its lease.
	From string `json:"from"`
	// To is the cluster that is next in line, if any is.
	// +optional
	To string `json:"to,omitempty"`
	// Silent says that From does not answer either.
	// +optional
	Silent bool `json:"silent,omitempty"`
	// RenewedAt is when From last renewed its lease.
	// +optional
	RenewedAt metav1.Time `json:"renewedAt,omitzero"`
	// At is when the wait ends.
	At metav1.Time `json:"at"`
}

// WorkloadsStatus counts a group's workloads in one cluster.
type WorkloadsStatus struct {
	// Total counts them all.
	Total int32 `json:"total"`
	// Running counts those that are neither parked nor stopped on purpose.
	Running int32 `json:"running"`
	// Ready counts those that are not parked and do their work, or are stopped on purpose.
	Ready int32 `json:"ready"`
	// UnguardedPods counts the pods that should have a guard and do not.
	// +optional
	UnguardedPods int32 `json:"unguardedPods,omitempty"`
	// RollablePods names, as namespace/name, the oldest of those that would get one if replaced.
	// +optional
	// +listType=atomic
	RollablePods []string `json:"rollablePods,omitempty"`
	// WouldPark names, in Observe mode, the first workloads that Enforce would park.
	// +optional
	// +listType=atomic
	WouldPark []string `json:"wouldPark,omitempty"`
	// LeftRunning names the first workloads that still run here without the
	// seat, as their strategy allows.
	// +optional
	// +listType=atomic
	LeftRunning []string `json:"leftRunning,omitempty"`
}

// ClusterStatus is one cluster's standing in a group.
type ClusterStatus struct {
	// Name is the cluster's name in the Fleet.
	Name string `json:"name"`
	// Phase is the phase that the cluster last reported.
	// +optional
	Phase string `json:"phase,omitempty"`
	// Rank is its place in line for a seat, from 1. It is absent if the cluster is not eligible.
	// +optional
	Rank int32 `json:"rank,omitempty"`
	// Reason is the policy's reason for the rank.
	// +optional
	Reason string `json:"reason,omitempty"`
	// Unhealthy says why the cluster should lose the seat.
	// +optional
	// +listType=atomic
	Unhealthy []string `json:"unhealthy,omitempty"`
	// Unfit says why the cluster should not take the seat.
	// +optional
	// +listType=atomic
	Unfit []string `json:"unfit,omitempty"`
	// Checks are the results that the cluster last reported.
	// +optional
	// +listType=atomic
	Checks []CheckStatus `json:"checks,omitempty"`
	// LeftRunning names the first workloads that it last reported running without
	// a seat, as their strategy allows.
	// +optional
	// +listType=atomic
	LeftRunning []string `json:"leftRunning,omitempty"`
	// Silent says that its gossip about the group does not arrive.
	// +optional
	Silent bool `json:"silent,omitempty"`
	// Report is what it last said of its workloads.
	// +optional
	Report *ClusterReport `json:"report,omitempty"`
	// Rehearsal says whether it could start the workloads. Only a standby has it.
	// +optional
	Rehearsal *Rehearsal `json:"rehearsal,omitempty"`

	// Data describes its databases, if it has any.
	// +optional
	Data *ClusterData `json:"data,omitempty"`
}

// Rehearsal is what a standby has found out about starting a group's workloads.
type Rehearsal struct {
	// Outcome is Passed, Failed or Unknown. Unknown with no findings means that the rehearsal has yet to finish.
	Outcome string `json:"outcome"`
	// Failures counts the workloads that could not start.
	// +optional
	Failures int32 `json:"failures,omitempty"`
	// Findings are about the first workloads that did not pass, the failures first.
	// +optional
	// +listType=atomic
	Findings []RehearsalFinding `json:"findings,omitempty"`
	// FailedTakeover says why its last takeover failed, until a pod template changes or a finding is mended.
	// +optional
	FailedTakeover string `json:"failedTakeover,omitempty"`
}

// RehearsalFinding says why one workload's rehearsal did not pass.
type RehearsalFinding struct {
	// Workload is Kind/namespace/name.
	Workload string `json:"workload"`
	// Outcome is Failed, or Unknown if Baton could not find out.
	Outcome string `json:"outcome"`
	// Reason is Kubernetes' own where there is one, such as ErrImagePull or FailedMount.
	Reason string `json:"reason"`
	// Message gives the cause.
	Message string `json:"message"`
}

// ClusterReport is what runs in a cluster, whatever was decided.
type ClusterReport struct {
	// Total counts its workloads.
	Total int32 `json:"total"`
	// Running counts those that are neither parked nor stopped on purpose.
	Running int32 `json:"running"`
	// Ready counts those of the running that do their work.
	Ready int32 `json:"ready"`
	// Exclusive counts those of the running that are DestroyBeforeCreate.
	// +optional
	Exclusive int32 `json:"exclusive,omitempty"`
	// Schedules counts those of the ready that only start Jobs, such as CronJobs.
	// +optional
	Schedules int32 `json:"schedules,omitempty"`
	// Halted counts those that are stopped on purpose.
	// +optional
	Halted int32 `json:"halted,omitempty"`
	// NotRunning names the first workloads of an active that do not do their work.
	// +optional
	// +listType=atomic
	NotRunning []WorkloadState `json:"notRunning,omitempty"`
	// UnguardedPods counts the pods that should have a guard and do not.
	// +optional
	UnguardedPods int32 `json:"unguardedPods,omitempty"`
	// GuardFault says that it cannot guard some pods, or that a guard keeps one from
	// starting. The condition Guarded in that cluster has the cause.
	// +optional
	GuardFault bool `json:"guardFault,omitempty"`
	// StopTime is how long it would need to stop the group if its lease lapsed: its
	// pods' grace, or the time to park its workloads if that is longer.
	// +optional
	StopTime metav1.Duration `json:"stopTime,omitzero"`
	// Problem is why it cannot enforce the group, such as CannotPark or WebhookUnreachable.
	// +optional
	Problem string `json:"problem,omitempty"`
}

// The states of a workload that does not do its work.
const (
	WorkloadDown     = "Down"
	WorkloadDegraded = "Degraded"
	WorkloadHalted   = "Halted"
	WorkloadWaiting  = "Waiting"
)

// WorkloadState says why one workload does not do its work.
type WorkloadState struct {
	// Key is Kind/namespace/name.
	Key string `json:"key"`
	// State is Down (no pod is ready), Degraded (too few are), Waiting (an earlier wave is not ready) or Halted (it is stopped on purpose).
	State string `json:"state"`
	// Cause is Kubernetes' own reason, such as ImagePullBackOff, if it gives one.
	// +optional
	Cause string `json:"cause,omitempty"`
	// HaltedIn is the cluster in which it was stopped, if that is another.
	// +optional
	HaltedIn string `json:"haltedIn,omitempty"`
}

// CheckStatus is a check's result, as of when that last changed.
type CheckStatus struct {
	// Name is the check's name in spec.checks, or that of a default check.
	Name string `json:"name"`
	// Result is Pass, Fail or Unknown.
	Result string `json:"result"`
	// Message says what the check saw.
	// +optional
	Message string `json:"message,omitempty"`
}

// Move records that a cluster took a seat.
type Move struct {
	// Number counts the group's moves.
	Number int64 `json:"number"`
	// Seat is the seat's number, from 0.
	Seat int32 `json:"seat"`
	// Term is the term that the cluster won.
	Term int64 `json:"term"`
	// At is when the cluster took the seat, by its own clock.
	At metav1.Time `json:"at"`
	// From is the cluster that had the seat before. It is absent if none had.
	// +optional
	From string `json:"from,omitempty"`
	// To is the cluster that took the seat.
	To string `json:"to"`
	// Cause is First, Lost, Unhealthy, Policy, DNS, Order or Force.
	Cause string `json:"cause"`
	// Message says why, for people.
	Message string `json:"message"`
	// Settled says that the move no longer counts against the attempts.
	// +optional
	Settled bool `json:"settled,omitempty"`
	// UnknownUntil is set when the old cluster never confirmed that it stopped.
	// It may have started work until then.
	// +optional
	UnknownUntil *metav1.Time `json:"unknownUntil,omitempty"`
	// Input is the policy's input as JSON, for kubectl baton policy eval.
	// +optional
	Input string `json:"input,omitempty"`
	// +optional
	Outcome Outcome `json:"outcome,omitzero"`
}

// Outcome is how a move went. The new active fills it in as it learns.
type Outcome struct {
	// BeganAt is when the old cluster gave its seat up, to the second, or else last renewed it.
	// +optional
	BeganAt *metav1.MicroTime `json:"beganAt,omitempty"`
	// StoppedAt is when the old cluster, by its own clock, saw that its
	// DestroyBeforeCreate pods were gone. It is absent if it never said so.
	// +optional
	StoppedAt *metav1.MicroTime `json:"stoppedAt,omitempty"`
	// StartedAt is when the new cluster began to restore its workloads.
	// +optional
	StartedAt *metav1.MicroTime `json:"startedAt,omitempty"`
	// ReadyAt is when all of them were first ready.
	// +optional
	ReadyAt *metav1.MicroTime `json:"readyAt,omitempty"`
	// DownFrom is the earliest time at which the old DestroyBeforeCreate pods may have
	// died or been told to stop. It is absent if nothing bounds that.
	// +optional
	DownFrom *metav1.MicroTime `json:"downFrom,omitempty"`
	// DownBy is the latest such time. In a planned handover it equals DownFrom.
	// +optional
	DownBy *metav1.MicroTime `json:"downBy,omitempty"`
	// UpAt is when the new DestroyBeforeCreate pods were ready.
	// +optional
	UpAt *metav1.MicroTime `json:"upAt,omitempty"`
	// Gap is the time from StoppedAt until the DestroyBeforeCreate workloads were ready.
	// +optional
	Gap *metav1.Duration `json:"gap,omitempty"`
	// Overlap is the time from StartedAt until the old cluster had parked its
	// CreateBeforeDestroy workloads.
	// +optional
	Overlap *metav1.Duration `json:"overlap,omitempty"`
	// Skipped names the cron slots that no cluster is known to have run, and that none will.
	// +optional
	Skipped string `json:"skipped,omitempty"`
	// Steps are the waves and steps that have ended: the old cluster's, and then the new one's.
	// +optional
	// +listType=atomic
	Steps []Step `json:"steps,omitempty"`

	// DataLoss is set if the new cluster took over without the old one's last writes.
	// +optional
	DataLoss *DataLoss `json:"dataLoss,omitempty"`

	// Complete says that nothing more will be added.
	// +optional
	Complete bool `json:"complete,omitempty"`
}

// Outage is a time in which workloads of an active were down, and that no move accounts for.
type Outage struct {
	// Cluster is the active.
	Cluster string `json:"cluster"`
	// After numbers the move by which it became active.
	After int64 `json:"after"`
	// Cause is Lapse (its lease ran out) or NotReady (a workload lost all its ready pods).
	Cause string `json:"cause"`
	// Message says why, for people.
	Message string `json:"message"`
	// BeganAt is when it began, by that cluster's clock.
	BeganAt metav1.MicroTime `json:"beganAt"`
	// EndedAt is when the workloads had a ready pod again, or a handover began.
	EndedAt metav1.MicroTime `json:"endedAt"`
	// BeganEarlier says that it was under way at BeganAt, when Baton first looked.
	// +optional
	BeganEarlier bool `json:"beganEarlier,omitempty"`
	// Skipped names the cron slots that were given up meanwhile.
	// +optional
	Skipped string `json:"skipped,omitempty"`
}
