package v1alpha1

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FailoverKind tells Baton how to park a custom resource, or how to change a database's role.
// It has the name of that resource's CustomResourceDefinition, which may be installed later.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=baton
// +kubebuilder:printcolumn:name=Field,type=string,JSONPath=`.spec.field`
// +kubebuilder:printcolumn:name=Parked,type=string,JSONPath=`.spec.parkedValue`
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[^.]+[.][^.]+[.].+$')",message="the name must be that of a CustomResourceDefinition, such as workers.example.com"
type FailoverKind struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FailoverKindSpec `json:"spec"`
}

// FailoverKindSpec names the field that stops an object and the value that does it, or else the object's roles.
// +kubebuilder:validation:XValidation:rule="has(self.field) != has(self.roles)",message="set field and parkedValue to park the kind, or roles to promote and demote it"
// +kubebuilder:validation:XValidation:rule="has(self.roles) == has(oldSelf.roles)",message="a kind cannot change between being parked and having roles, as its objects hold what Baton has saved"
type FailoverKindSpec struct {
	// Field is a JSON pointer into spec or to an annotation, such as /spec/replicas.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule="self.matches('^(/spec(/[^/]+)+|/metadata/annotations/[^/]+)$')",message="must be a JSON pointer into spec, such as /spec/replicas, or to an annotation, with ~1 for each / in its name"
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot change, as parked objects hold values saved from it"
	Field string `json:"field,omitempty"`

	// ParkedValue is a number, a boolean or a string. With 0 the field counts
	// as replicas, so floors, ceilings and autoscalers apply.
	// +optional
	ParkedValue apiextensionsv1.JSON `json:"parkedValue,omitzero"`

	// PodLabel is a label whose value on the object's pods is the object's name.
	// Set it unless the object owns its pods, directly or through ReplicaSets or
	// Jobs: a handover waits only for pods that Baton can find.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	PodLabel string `json:"podLabel,omitempty"`

	// ReadyCondition is the type of the condition that is True while the object
	// works. Default: it counts as ready once it is restored.
	// +optional
	// +kubebuilder:validation:MaxLength=316
	ReadyCondition string `json:"readyCondition,omitempty"`

	// OperatorFields are JSON pointers to the fields that the operator's own webhook
	// must change when Baton writes. Baton's writes may change no other field.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:MaxLength=512
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^(/spec(/[^/]+)+|/metadata/annotations/[^/]+)$')",message="must be a JSON pointer into spec, such as /spec/replicas, or to an annotation, with ~1 for each / in its name"
	// +kubebuilder:validation:items:XValidation:rule="!self.matches('/([0-9]+|[-*])(/|$)')",message="cannot pass through a list; name the list itself"
	OperatorFields []string `json:"operatorFields,omitempty"`

	// Roles make the kind a database, which runs in every cluster and is the primary in one.
	// +optional
	Roles *Roles `json:"roles,omitempty"`
}

// FailoverKindList is a list of FailoverKinds.
// +kubebuilder:object:root=true
type FailoverKindList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FailoverKind `json:"items"`
}
