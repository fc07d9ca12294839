package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DrillSchedule runs a group's drills unattended. Each slot drills the fit standby whose last passed drill is oldest.
type DrillSchedule struct {
	// Schedule is a cron schedule, such as "0 10 * * tue". With six fields, the first is the second.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Schedule string `json:"schedule"`
	// TimeZone is the schedule's, such as Europe/Berlin. Default: UTC.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
	// For is how long the group stays in the standby. Default: 5m.
	// +optional
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('24h')",message="must be a duration from 1s to 24h"
	For *metav1.Duration `json:"for,omitempty"`
}

// Drill holds the settings of one drill.
type Drill struct {
	// For is how long the group stays in the standby, from when it is ready there.
	// +optional
	// +kubebuilder:default="5m"
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s') && duration(self) <= duration('24h')",message="must be a duration from 1s to 24h"
	For *metav1.Duration `json:"for,omitempty"`
	// Unattended refuses the drill during an incident or a drain. Scheduled drills have it.
	// +optional
	Unattended bool `json:"unattended,omitempty"`
}

// DrillStatus is the record of a drill. A new leader carries on from it, and the report is made from it.
type DrillStatus struct {
	// From is the cluster that the group leaves, and returns to.
	// +optional
	From string `json:"from,omitempty"`
	// Steps are those that have begun, in order.
	// +optional
	// +listType=atomic
	Steps []DrillStep `json:"steps,omitempty"`
	// Checks are the standby's results as last seen in the stay.
	// +optional
	// +listType=atomic
	Checks []CheckStatus `json:"checks,omitempty"`
	// ConfirmedAt is a recent time in the stay at which the group was ready and every check passed.
	// +optional
	ConfirmedAt metav1.Time `json:"confirmedAt,omitzero"`
	// LastMove numbers the group's latest move that the drill has accounted for.
	// +optional
	LastMove int64 `json:"lastMove,omitempty"`
	// LastSwitch is the ID of the group's latest switch that the drill has accounted for.
	// +optional
	LastSwitch string `json:"lastSwitch,omitempty"`
}

// DrillStepName names a step of a drill.
type DrillStepName string

// The steps of a drill, in order.
const (
	DrillRehearse     DrillStepName = "Rehearse"
	DrillSwitch       DrillStepName = "Switch"
	DrillStay         DrillStepName = "Stay"
	DrillRehearseBack DrillStepName = "RehearseBack"
	DrillSwitchBack   DrillStepName = "SwitchBack"
)

// DrillStep is one step of a drill. Its times are by the clock of the cluster that has the order.
type DrillStep struct {
	// Name is Rehearse, Switch, Stay, RehearseBack or SwitchBack.
	Name DrillStepName `json:"name"`
	// StartedAt is when the step began.
	StartedAt metav1.MicroTime `json:"startedAt"`
	// EndedAt is absent while the step is under way.
	// +optional
	EndedAt *metav1.MicroTime `json:"endedAt,omitempty"`
	// Failure says why the step failed, if it did.
	// +optional
	Failure string `json:"failure,omitempty"`
	// Note says what a rehearsal showed.
	// +optional
	Note string `json:"note,omitempty"`
	// Move is the move that a switch made.
	// +optional
	Move *Move `json:"move,omitempty"`
}

// PassedDrill is the last drill that a cluster passed.
type PassedDrill struct {
	// Cluster is the standby that was drilled.
	Cluster string `json:"cluster"`
	// At is when the group was back.
	At metav1.Time `json:"at"`
}
