package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Fleet lists the members. Apply the same one to every cluster; a member's
// own name is in its certificate. A cluster uses its oldest Fleet.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=baton
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Self,type=string,JSONPath=`.status.self`
// +kubebuilder:printcolumn:name=Speaker,type=string,JSONPath=`.status.speaker`
// +kubebuilder:printcolumn:name=Quorum,type=string,JSONPath=`.status.conditions[?(@.type=="Quorum")].status`
// +kubebuilder:printcolumn:name=Detail,type=string,JSONPath=`.status.conditions[?(@.type=="Quorum")].message`
type Fleet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FleetSpec `json:"spec"`
	// +optional
	Status FleetStatus `json:"status,omitzero"`
}

// The limits of a Fleet, which FleetSpec's markers repeat.
const (
	MaxMembers = 256
	MaxVoters  = 7
)

// FleetSpec says who the members are and which of them should vote.
// +kubebuilder:validation:XValidation:rule="has(self.voters) || size(self.members) <= 7",message="a fleet of more than 7 members must name its voters in spec.voters"
// +kubebuilder:validation:XValidation:rule="!has(self.voters) || self.voters.all(v, self.members.exists(m, m.name == v))",message="every name in spec.voters must be in spec.members"
type FleetSpec struct {
	// Members are the clusters and witnesses.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Members []Member `json:"members"`

	// Voters are the members whose votes should count. Default: all members.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=7
	Voters []MemberName `json:"voters,omitempty"`
}

// Member is a cluster or a witness.
type Member struct {
	// Name is the name in the member's certificate.
	Name MemberName `json:"name"`

	// Address is the host and port at which the other members reach this one.
	// +kubebuilder:validation:MaxLength=260
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([A-Za-z0-9._-]+|\\[[0-9A-Fa-f:.]+\\]):[0-9]{1,5}$')`,message="must be host:port, such as baton.eu.example.com:7946"
	Address string `json:"address"`

	// CABundle is the member's own CA certificate, as PEM or as base64 of PEM.
	// List two while the CA rotates.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=16384
	CABundle string `json:"caBundle"`

	// Labels are matched by a group's clusterSelector, and policies can read them.
	// +optional
	// +kubebuilder:validation:MaxProperties=32
	Labels map[string]string `json:"labels,omitempty"`

	// Witness marks a member that votes and runs nothing.
	// +optional
	Witness bool `json:"witness,omitempty"`
}

// FleetStatus is the fleet as this cluster last saw it. It stays as it is if
// Baton stops here; kubectl baton status says whether it is current.
type FleetStatus struct {
	// Self is this cluster's name.
	// +optional
	Self string `json:"self,omitempty"`
	// Speaker is the replica that votes and writes for this cluster.
	// +optional
	Speaker string `json:"speaker,omitempty"`
	// Members has an entry for each member, this cluster included.
	// +optional
	// +listType=map
	// +listMapKey=name
	Members []MemberStatus `json:"members,omitempty"`
	// Conditions are Quorum, VotersSettled, StoreValid, SpecValid and InSync.
	// Each is True when all is well.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// MemberStatus is one member as this cluster sees it.
type MemberStatus struct {
	// Name is the member's name in the spec.
	Name string `json:"name"`
	// State is Reachable, Indirect (only others reach it), Down (nobody whom
	// this cluster reaches does) or Unknown (this cluster reaches nobody).
	State string `json:"state"`
	// Voter says whether this cluster's Fleet wants the member to vote.
	// +optional
	Voter bool `json:"voter,omitempty"`
	// Message gives the cause when the member is not reachable.
	// +optional
	Message string `json:"message,omitempty"`
	// Unreached names the first of the members that this one cannot reach.
	// +optional
	// +listType=atomic
	Unreached []Unreached `json:"unreached,omitempty"`
	// ReachesRest says that it reaches every member that Unreached leaves out.
	// Without it, that is not known.
	// +optional
	ReachesRest bool `json:"reachesRest,omitempty"`
	// CertificateExpires is when its certificate does, as it last said.
	// +optional
	CertificateExpires *metav1.Time `json:"certificateExpires,omitempty"`
	// MissingGroups names the first of the groups that its workloads are labelled for, and that it lacks.
	// +optional
	// +listType=atomic
	MissingGroups []MissingGroup `json:"missingGroups,omitempty"`
}

// MissingGroup is a group that workloads are labelled for, and that their cluster lacks.
type MissingGroup struct {
	// Name is the value of the label.
	Name string `json:"name"`
	// Workload is the first of those workloads, as Kind/namespace/name.
	Workload string `json:"workload"`
	// Count says how many there are.
	Count int32 `json:"count"`
	// Nearest is the existing group whose name is most alike.
	// +optional
	Nearest string `json:"nearest,omitempty"`
}

// Unreached is a member that another cannot reach.
type Unreached struct {
	// Name is the member that is not reached.
	Name string `json:"name"`
	// Cause is the error of the call to it.
	// +optional
	Cause string `json:"cause,omitempty"`
}

// FleetList is a list of Fleets.
// +kubebuilder:object:root=true
type FleetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Fleet `json:"items"`
}
