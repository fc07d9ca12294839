package verdict

import "time"

// Report is what the webhook process knows of one group in this cluster. It is
// sent for every group in the verdict, and again whenever it changes.
type Report struct {
	Group string `json:"group"`
	// Seq is the verdict that admission in this process obeys and that the rest
	// of the report answers. Every replica echoes it promptly, sweeping or not.
	Seq uint64 `json:"seq"`

	// Stopped proves that, at some time after verdict Seq arrived, every
	// DestroyBeforeCreate workload was parked and none of their pods existed.
	// It rests on reads from the API server, not on a cache. It is set only
	// under Park, and at once in Observe mode.
	Stopped bool `json:"stopped,omitempty"`
	// Overdue says that every such workload is parked and that the only pods left
	// are well past their termination grace, as on a dead node.
	Overdue bool `json:"overdue,omitempty"`
	// Waiting names what keeps Stopped false, such as a running Job.
	Waiting string `json:"waiting,omitempty"`
	// CannotStop says why waiting will not make Stopped true, as when the cluster
	// refuses to delete a pod. It is empty otherwise.
	CannotStop string `json:"cannotStop,omitempty"`
	// CannotStart says why the group's new pods would be refused in this cluster,
	// which makes it unfit to take the group over. It is empty otherwise.
	CannotStart string `json:"cannotStart,omitempty"`
	// StopTime is how long the DestroyBeforeCreate pods may run on after a lapse.
	// It is zero if the group has no such workloads.
	StopTime time.Duration `json:"stopTime,omitempty"`

	// Workloads are sorted by key.
	Workloads []Workload `json:"workloads,omitempty"`
	// WouldPark holds, in Observe mode, the keys of what Enforce would park.
	WouldPark []string `json:"wouldPark,omitempty"`
	// Skipped holds the slots that this replica skipped in this cluster's latest
	// term, because nobody knows whether another cluster ran them.
	Skipped []SkippedSlot `json:"skipped,omitempty"`
	Guards  Guards        `json:"guards,omitzero"`
	// Problems are sorted, and become conditions of the group.
	Problems []Problem `json:"problems,omitempty"`
}

// Workload is one workload in one cluster. Clusters gossip these, so a field
// must not change while the workload is at rest.
type Workload struct {
	// Key is "Kind/namespace/name", the same in every cluster.
	Key      string   `json:"key"`
	Strategy Strategy `json:"strategy"`
	// Running says that it is neither parked nor stopped on purpose.
	Running bool `json:"running,omitempty"`
	// Ready says that it is not parked and does its work, or is stopped on purpose.
	Ready bool `json:"ready,omitempty"`
	// Halted says that its user stopped it: replicas 0, or suspend.
	Halted bool `json:"halted,omitempty"`
	// Replicas is the count that an autoscaler last chose for it.
	Replicas int32 `json:"replicas,omitempty"`
	// LastSlot is the latest slot of a schedule that this cluster ran, skipped
	// or knows another to have run.
	LastSlot time.Time `json:"lastSlot,omitzero"`
	// Finished says that a Job has run to its end.
	Finished bool `json:"finished,omitempty"`
	// Failed says that the end was a failure, and Program is a digest of what the Job ran.
	Failed  bool   `json:"failed,omitempty"`
	Program string `json:"program,omitempty"`
}

// SkippedSlot is a slot of a schedule that did not run here.
type SkippedSlot struct {
	Key  string    `json:"key"`
	Slot time.Time `json:"slot"`
}

// Problem is something that keeps Baton from enforcing a group as it should.
type Problem struct {
	// Reason is stable and in CamelCase, such as CannotPark or WebhookUnreachable.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}
