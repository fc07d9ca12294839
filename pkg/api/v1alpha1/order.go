package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// FailoverOrder is an operator's command. Place it in any one cluster: it is
// carried out once and spreads to the others. Deleting it undoes nothing.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=fo,categories=baton
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Action,type=string,JSONPath=`.spec.action`
// +kubebuilder:printcolumn:name=Group,type=string,JSONPath=`.spec.group`
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Detail,type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type FailoverOrder struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="an order cannot be changed; create a new one"
	Spec FailoverOrderSpec `json:"spec"`
	// +optional
	Status FailoverOrderStatus `json:"status,omitzero"`
}

// AnnotationAccepted holds the UID that an order had when it was accepted. Unlike
// status it survives a backup, so a restored order is not carried out again.
const AnnotationAccepted = "baton.dev/accepted"

// Action is what an order does.
// +kubebuilder:validation:Enum=Switch;Drain;Pause;Resume;Park;Reset;Force;Drill;Retry;Skip;AcceptLoss;Rejoin
type Action string

// The actions.
const (
	// ActionSwitch hands the group over to the cluster.
	ActionSwitch Action = "Switch"
	// ActionDrain moves every group off the cluster, and keeps them off.
	ActionDrain Action = "Drain"
	// ActionPause keeps the group from moving by itself.
	ActionPause Action = "Pause"
	// ActionResume ends a group's pause or force, or a cluster's drain.
	ActionResume Action = "Resume"
	// ActionPark stops what the group still runs in a cluster that is not active.
	ActionPark Action = "Park"
	// ActionReset refills the group's attempts.
	ActionReset Action = "Reset"
	// ActionForce runs the group in the cluster without a quorum.
	ActionForce Action = "Force"
	// ActionDrill switches the group to the cluster, watches its checks there for a while, and switches it back.
	ActionDrill Action = "Drill"
	// ActionRetry runs the step Job that blocks a move again.
	ActionRetry Action = "Retry"
	// ActionSkip lets a move go on past the wave or the step that blocks it.
	ActionSkip Action = "Skip"
	// ActionAcceptLoss lets the cluster take over without the old primary's last writes.
	ActionAcceptLoss Action = "AcceptLoss"
	// ActionRejoin makes the cluster's diverged databases standbys again.
	ActionRejoin Action = "Rejoin"
)

// FailoverOrderSpec says what to do.
// +kubebuilder:validation:XValidation:rule="!(self.action in ['Switch', 'Park', 'Force', 'Drill', 'AcceptLoss', 'Rejoin']) || has(self.group) && has(self.cluster)",message="Switch, Park, Force, Drill, AcceptLoss and Rejoin need group and cluster"
// +kubebuilder:validation:XValidation:rule="!(self.action in ['Retry', 'Skip']) || has(self.group)",message="Retry and Skip need group"
// +kubebuilder:validation:XValidation:rule="(self.action == 'AcceptLoss') == has(self.term)",message="AcceptLoss can lose data. It needs spec.term, which is the group's status.term; no other action takes that"
// +kubebuilder:validation:XValidation:rule="!(self.action in ['Pause', 'Reset']) || has(self.group) && !has(self.cluster)",message="Pause and Reset need group, and take no cluster"
// +kubebuilder:validation:XValidation:rule="self.action != 'Drain' || has(self.cluster) && !has(self.group)",message="Drain needs cluster, and takes no group"
// +kubebuilder:validation:XValidation:rule="self.action != 'Resume' || has(self.cluster) != has(self.group)",message="Resume needs either group, to end a pause, or cluster, to end a drain"
// +kubebuilder:validation:XValidation:rule="(self.action == 'Force') == has(self.force)",message="Force can run the group in two clusters at once. It needs spec.force, with othersAreStopped: true and the group's status.term; no other action takes that"
// +kubebuilder:validation:XValidation:rule="self.action in ['Switch', 'Drill'] || !has(self.from)",message="only Switch and Drill take from"
// +kubebuilder:validation:XValidation:rule="self.action == 'Drill' || !has(self.drill)",message="only Drill takes drill"
// +kubebuilder:validation:XValidation:rule="self.action in ['Switch', 'Drain'] || !has(self.dryRun) && !has(self.skipRehearsal)",message="only Switch and Drain take dryRun and skipRehearsal"
type FailoverOrderSpec struct {
	Action Action `json:"action"`
	// Group names a FailoverGroup.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Group string `json:"group,omitempty"`
	// Cluster is the cluster to switch to, drain, resume, park, force onto, drill, promote or rejoin.
	// Retry and Skip need it only while several clusters have a step under way.
	// +optional
	Cluster MemberName `json:"cluster,omitempty"`
	// From is the active that a Switch or a Drill replaces. It is needed only when there are several.
	// +optional
	From MemberName `json:"from,omitempty"`
	// DryRun makes a Switch or a Drain rehearse, say whether it would be accepted, and move nothing.
	// +optional
	DryRun bool `json:"dryRun,omitempty"`

	// SkipRehearsal makes a Switch or a Drain go ahead with no new rehearsal, and whatever the last one has shown.
	// +optional
	SkipRehearsal bool `json:"skipRehearsal,omitempty"`
	// Term is the group's status.term, for AcceptLoss, so that an old order cannot act again.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Term *int64 `json:"term,omitempty"`

	// OrderedBy is the user who created the order. The API server admits no other value, and the plugin or the webhook fills it in.
	// +optional
	OrderedBy string `json:"orderedBy,omitempty"`

	// +optional
	Force *Force `json:"force,omitempty"`
	// +optional
	Drill *Drill `json:"drill,omitempty"`
}

// Force holds what an operator asserts in order to run a group without a quorum.
type Force struct {
	// OthersAreStopped asserts that no unreachable cluster runs the group.
	// +kubebuilder:validation:XValidation:rule="self",message="Force is the one way to get two actives. Make sure that the unreachable clusters are stopped, then set this to true"
	OthersAreStopped bool `json:"othersAreStopped"`
	// Term is the group's status.term in this cluster, so that an old order cannot act again.
	// +kubebuilder:validation:Minimum=0
	Term int64 `json:"term"`
	// Voters replace the group's voters, for when the quorum is gone for good.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=7
	Voters []MemberName `json:"voters,omitempty"`
}

// OrderPhase is how far an order has got.
type OrderPhase string

// The phases of an order. Done and Failed are final.
const (
	OrderRunning OrderPhase = "Running"
	OrderDone    OrderPhase = "Done"
	OrderFailed  OrderPhase = "Failed"
)

// FailoverOrderStatus says what became of an order.
type FailoverOrderStatus struct {
	// Phase is Running, Done or Failed. The last two are final: Done says that the
	// order's effect holds, and Failed that the order will do nothing more.
	// +optional
	Phase OrderPhase `json:"phase,omitempty"`
	// Message says what the order waits for, what it did or why it failed.
	// +optional
	Message string `json:"message,omitempty"`
	// +optional
	Drill *DrillStatus `json:"drill,omitempty"`
}

// Finished reports whether the order is Done or Failed.
func (s FailoverOrderStatus) Finished() bool { return s.Phase == OrderDone || s.Phase == OrderFailed }

// AcceptedOrder records that a cluster accepted an order, whatever became of it.
type AcceptedOrder struct {
	// ID is the same in every group that the order concerns.
	ID string `json:"id"`
	// At is when it was accepted.
	At metav1.MicroTime `json:"at"`
	// Action is that of the order.
	Action string `json:"action"`
	// Cluster is the one that the order names, if any.
	// +optional
	Cluster string `json:"cluster,omitempty"`
	// OrderedBy is the user who gave it, as the API server of GivenIn authenticated them.
	// +optional
	OrderedBy string `json:"orderedBy,omitempty"`
	// GivenIn is the cluster that has the FailoverOrder.
	GivenIn string `json:"givenIn"`
}

// FailoverOrderList is a list of FailoverOrders.
// +kubebuilder:object:root=true
type FailoverOrderList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FailoverOrder `json:"items"`
}
