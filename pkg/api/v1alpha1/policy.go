package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// FailoverPolicy holds Rego that adds to the default policy's rules, or
// replaces its placement.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=fp,categories=baton
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Compiled,type=string,JSONPath=`.status.conditions[?(@.type=="Compiled")].status`
// +kubebuilder:printcolumn:name=Detail,type=string,JSONPath=`.status.conditions[?(@.type=="Compiled")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type FailoverPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec FailoverPolicySpec `json:"spec"`
	// +optional
	Status FailoverPolicyStatus `json:"status,omitzero"`
}

// FailoverPolicySpec holds the policy's source.
type FailoverPolicySpec struct {
	// Rego is one module, in package baton.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=65536
	Rego string `json:"rego"`
}

// FailoverPolicyStatus says whether the policy compiled.
type FailoverPolicyStatus struct {
	// Conditions has one entry, Compiled, whose message holds any error.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// FailoverPolicyList is a list of FailoverPolicies.
// +kubebuilder:object:root=true
type FailoverPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FailoverPolicy `json:"items"`
}
