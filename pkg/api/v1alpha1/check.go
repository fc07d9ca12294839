package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CheckCredentialsLabel lets checks use a Secret, if it is set to "true".
const CheckCredentialsLabel = "baton.dev/check-credentials"

// Check is one thing that a cluster tests about itself.
// +kubebuilder:validation:XValidation:rule="[has(self.apiserver), has(self.nodes), has(self.pods), has(self.http), has(self.prometheus), has(self.resource), has(self.disabled) && self.disabled].exists_one(x, x)",message="set exactly one of apiserver, nodes, pods, http, prometheus, resource and disabled; for one with no settings write {}"
type Check struct {
	// Name is how policies and status refer to the check. The names apiserver,
	// nodes and pods replace the default checks.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-_a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`

	// Clusters limits this entry to some clusters. It wins there over an entry
	// of the same name that lists none.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	Clusters []MemberName `json:"clusters,omitempty"`

	// Disabled turns off the check of this name.
	// +optional
	Disabled bool `json:"disabled,omitempty"`

	// When Active runs the check only in a cluster that runs the group, from
	// when its workloads are first ready. Default: Always.
	// +optional
	When CheckWhen `json:"when,omitempty"`

	// OnFailure is what a failure makes the cluster. Ignore leaves the result to
	// the policy. Default: Unfit for apiserver, and otherwise Unhealthy.
	// +optional
	OnFailure CheckEffect `json:"onFailure,omitempty"`

	// Interval is the time between runs. Default: 5s.
	// +optional
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('100ms') && duration(self) <= duration('1h')",message="must be a duration from 100ms to 1h"
	Interval *metav1.Duration `json:"interval,omitempty"`

	// Timeout bounds one run. Default: 3s.
	// +optional
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('100ms') && duration(self) <= duration('5m')",message="must be a duration from 100ms to 5m"
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// FailureThreshold is how many runs in a row must fail before the check does. Default: 3.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	FailureThreshold int32 `json:"failureThreshold,omitempty"`

	// SuccessThreshold is how many runs in a row must pass after the check failed. Default: 2.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	SuccessThreshold int32 `json:"successThreshold,omitempty"`

	Probe `json:",inline"`
}

// Probe is what a check does. One field is set.
type Probe struct {
	// +optional
	APIServer *APIServerCheck `json:"apiserver,omitempty"`
	// +optional
	Nodes *NodesCheck `json:"nodes,omitempty"`
	// +optional
	Pods *PodsCheck `json:"pods,omitempty"`
	// +optional
	HTTP *HTTPCheck `json:"http,omitempty"`
	// +optional
	Prometheus *PrometheusCheck `json:"prometheus,omitempty"`
	// +optional
	Resource *ResourceCheck `json:"resource,omitempty"`
}

// CheckWhen says where a check runs.
// +kubebuilder:validation:Enum=Always;Active
type CheckWhen string

// The values of CheckWhen.
const (
	CheckAlways CheckWhen = "Always"
	CheckActive CheckWhen = "Active"
)

// CheckEffect is what a failed check makes a cluster.
// +kubebuilder:validation:Enum=Unhealthy;Unfit;Ignore
type CheckEffect string

// The values of CheckEffect.
const (
	EffectUnhealthy CheckEffect = "Unhealthy"
	EffectUnfit     CheckEffect = "Unfit"
	EffectIgnore    CheckEffect = "Ignore"
)

// APIServerCheck asks the API server's /readyz.
type APIServerCheck struct{}

// NodesCheck counts Ready nodes. With no minimum it needs one.
type NodesCheck struct {
	// Selector limits the nodes that count.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// MinReady is the least number of Ready nodes.
	// +optional
	// +kubebuilder:validation:Minimum=1
	MinReady int32 `json:"minReady,omitempty"`
	// MinPercent is the least share of the nodes that are Ready.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	MinPercent int32 `json:"minPercent,omitempty"`
}

// PodsCheck counts Ready pods, other than Baton's and those on the host's
// network. With no field set it needs one, unless the cluster has none to run.
type PodsCheck struct {
	// Namespace limits the pods that count. Default: all.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`
	// Selector limits the pods that count.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// MinReady is the least number of Ready pods. Default: 1.
	// +optional
	// +kubebuilder:validation:Minimum=1
	MinReady int32 `json:"minReady,omitempty"`
}

// Endpoint is a server that a check asks.
type Endpoint struct {
	// URL may hold ${cluster}, which stands for the cluster's name.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^https?://[^/?#@ ]+([/?][^ ]*)?$')",message="must be an http or https URL with no space, user name or password; credentials belong in a Secret"
	URL string `json:"url"`
	// Secret names a Secret in Baton's namespace that holds credentials or a CA.
	// It needs the label baton.dev/check-credentials=true and the key host.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Secret string `json:"secret,omitempty"`
}

// HTTPCheck sends a GET, and passes on a 2xx answer.
type HTTPCheck struct {
	Endpoint `json:",inline"`
	// Unreachable is the result when no answer comes. Default: Unknown.
	// +optional
	// +kubebuilder:validation:Enum=Unknown;Fail
	Unreachable string `json:"unreachable,omitempty"`
}

// PrometheusCheck runs a query that must give one series.
// +kubebuilder:validation:XValidation:rule="!has(self.min) || !has(self.max) || self.min <= self.max",message="min is larger than max"
type PrometheusCheck struct {
	Endpoint `json:",inline"`
	// Query is PromQL. It may hold ${cluster}, which stands for the cluster's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=8192
	Query string `json:"query"`
	// Range makes it a range query, which fails only if every sample is out of bounds.
	// +optional
	Range *QueryRange `json:"range,omitempty"`
	// Min is the least value that passes.
	// +optional
	Min *float64 `json:"min,omitempty"`
	// Max is the greatest value that passes.
	// +optional
	Max *float64 `json:"max,omitempty"`
	// MaxAge is how old the latest sample may be. With an older one the check is Unknown. The default is 2m.
	// +optional
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="maxAge must be at least 1s"
	MaxAge *metav1.Duration `json:"maxAge,omitempty"`
}

// QueryRange is a window that ends now.
// +kubebuilder:validation:XValidation:rule="duration(self.step) >= duration('1s') && duration(self.duration) >= duration(self.step) && duration(self.duration).getSeconds() <= 1000 * duration(self.step).getSeconds()",message="step must be at least 1s, and duration from 1 to 1000 steps"
type QueryRange struct {
	// Duration is how far back the window reaches. It is rounded down to whole steps.
	Duration metav1.Duration `json:"duration"`
	// Step is the time between two samples.
	Step metav1.Duration `json:"step"`
}

// ResourceCheck hands Kubernetes objects to the policy. Its namespace, name and
// selector's values may hold ${cluster}, which stands for the cluster's name.
// +kubebuilder:validation:XValidation:rule="has(self.name) != has(self.selector)",message="set name or selector"
// +kubebuilder:validation:XValidation:rule="self.apiVersion != 'v1' || !self.kind.matches('^(?i)secrets?$')",message="a check never reads Secrets"
type ResourceCheck struct {
	// APIVersion is the objects' group and version, such as apps/v1.
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:Pattern=`^([a-z0-9][-.a-z0-9]*/)?[a-z0-9]+$`
	APIVersion string `json:"apiVersion"`
	// Kind is the objects' kind, such as Deployment.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// Namespace is needed with the name of a namespaced object. With a selector the default is all.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`
	// Name picks one object.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name,omitempty"`
	// Selector picks objects by their labels.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}
