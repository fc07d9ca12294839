package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// Kind says how to park one kind of object and how to read its state.
// Every field after Parked is optional.
type Kind struct {
	schema.GroupVersionResource
	Kind string
	// Field stops the workload when it holds Parked.
	Field  Path
	Parked Value

	// Custom says that a CRD defines the kind. It supplies the version.
	Custom bool
	// Declared says that a user described the kind.
	Declared bool
	// Scale says that the scale subresource writes Field.
	Scale bool
	// Legacy says that Failover Manager's label counts on this kind.
	Legacy bool
	// RunsToCompletion says that the workload runs to completion, as a Job does.
	RunsToCompletion bool
	// StartsJobs says that it starts work which runs to completion, so a drain parks it first.
	StartsJobs bool
	// Ordered says that its controller removes no pod while another is unready.
	Ordered bool
	// Progressive says that it updates its pods in steps, and has the status of an Argo Rollout.
	Progressive bool
	// Run says that it is one of RunKinds. Selector leaves out those of its objects that can have no pods.
	Run      bool
	Selector string
	// Revision is the one that new pods get, for a kind whose controller does not update a pod that has never been Ready.
	Revision Path

	// PodSpec is where the pods' template is.
	PodSpec Path
	// PodLabel is a label that holds the workload's name on its pods. It is for
	// pods that the workload does not own, directly or through a ReplicaSet or a Job.
	PodLabel string
	// Target is a reference to a workload that this one scales. A kind that has a PodSpec may take its template from there too.
	Target Path
	Scaler *Scaler

	// Observed is the generation that the controller has acted on.
	Observed Path
	// ReadyPods counts the ready pods, out of WantedPods or else out of Field.
	ReadyPods, WantedPods Path
	// ReadyCondition is the type of a condition that says that it works.
	ReadyCondition string

	// OperatorFields are those that its operator's webhook must change along with Baton's writes.
	OperatorFields []Path

	// Roles make it a database, which has no Field and is never parked.
	Roles    *Roles
	Schedule *Schedule
	Hazard   *Hazard
}

// Schedule is where a kind that starts work by the clock keeps its times.
type Schedule struct {
	// Lines each hold a cron expression or a list of them.
	Lines []Path
	Zone  Path
	// Deadline holds how many seconds late a slot may start. Without it a missed slot runs only if RunsMissed.
	Deadline   Path
	RunsMissed bool
	// Jobs lists its unfinished Jobs.
	Jobs Path
	// LastRun is the slot after which the controller looks for slots to run.
	LastRun Path
	// Subresource is the one that writes LastRun, if any does.
	Subresource string
	// Active lists runs in progress that are not Jobs. Each is an object of kind RunKind,
	// which owns its pods and is named for the schedule, a hyphen and a suffix.
	Active  Path
	RunKind string
}

// Hazard is a setting under which parking would do harm.
type Hazard struct {
	Field Path
	Value Value
	// Harm says what would happen, and the remedy.
	Harm string
}

// HasReplicas says that Field is a number of replicas.
func (k *Kind) HasReplicas() bool { return k.Parked == Count(0) }

// IsChild says that the kind is ReplicaSet or Job, which often stand between a workload and its pods.
func (k *Kind) IsChild() bool { return !k.Custom && (k.Kind == "ReplicaSet" || k.Kind == "Job") }

// Batch says that the kind starts work that must not be repeated.
func (k *Kind) Batch() bool { return k.RunsToCompletion || k.Schedule != nil }

// template returns the path of a field of the pod template, or nil if the kind has none.
func (k *Kind) template(steps ...string) Path {
	if k.PodSpec == nil {
		return nil
	}
	return slices.Concat(k.PodSpec[:len(k.PodSpec)-1], steps)
}

func resource(group, version, plural string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: group, Version: version, Resource: plural}
}

var (
	replicas         = path("spec.replicas")
	suspend          = path("spec.suspend")
	podSpec          = path("spec.template.spec")
	observed         = path("status.observedGeneration")
	readyReplicas    = path("status.readyReplicas")
	startingDeadline = path("spec.startingDeadlineSeconds")
)

// Kinds are those that Baton parks without being told how.
// manifests/base/webhook.yaml and the RBAC beside it list the same ones.
var Kinds = []*Kind{
	{
		GroupVersionResource: resource("apps", "v1", "deployments"), Kind: "Deployment",
		Field: replicas, Parked: "0", Scale: true, Legacy: true,
		PodSpec: podSpec, Observed: observed, ReadyPods: readyReplicas,
	},
	{
		GroupVersionResource: resource("apps", "v1", "statefulsets"), Kind: "StatefulSet",
		Field: replicas, Parked: "0", Scale: true, Ordered: true, Revision: path("status.updateRevision"),
		PodSpec: podSpec, Observed: observed, ReadyPods: readyReplicas,
		Hazard: &Hazard{
			Field: path("spec.persistentVolumeClaimRetentionPolicy.whenScaled"), Value: `"Delete"`,
			Harm: "parking would delete its volumes; set it to Retain, or annotate it " + AnnotationPark + "=false to have its pods held instead",
		},
	},
	{
		GroupVersionResource: resource("apps", "v1", "replicasets"), Kind: "ReplicaSet",
		Field: replicas, Parked: "0", Scale: true,
		PodSpec: podSpec, Observed: observed, ReadyPods: readyReplicas,
	},
	{
		GroupVersionResource: resource("apps", "v1", "daemonsets"), Kind: "DaemonSet",
		Field: Path{"spec", "template", "spec", "nodeSelector", parkedNodeLabel}, Parked: `"true"`,
		PodSpec: podSpec, Observed: observed,
		ReadyPods: path("status.numberReady"), WantedPods: path("status.desiredNumberScheduled"),
	},
	{
		GroupVersionResource: resource("batch", "v1", "cronjobs"), Kind: "CronJob",
		Field: suspend, Parked: "true", Legacy: true, StartsJobs: true,
		PodSpec: path("spec.jobTemplate.spec.template.spec"),
		Schedule: &Schedule{
			Lines: []Path{path("spec.schedule")}, Zone: path("spec.timeZone"), Deadline: startingDeadline, RunsMissed: true, Jobs: path("status.active"),
			LastRun: path("status.lastScheduleTime"), Subresource: "status",
		},
	},
	{
		GroupVersionResource: resource("batch", "v1", "jobs"), Kind: "Job",
		Field: suspend, Parked: "true", RunsToCompletion: true, PodSpec: podSpec,
	},
	{
		GroupVersionResource: resource("keda.sh", "v1alpha1", "scaledobjects"), Kind: "ScaledObject", Custom: true,
		Field: annotation("autoscaling.keda.sh/paused-replicas"), Parked: `"0"`,
		Target: path("spec.scaleTargetRef"), ReadyCondition: "Ready",
		Scaler: &Scaler{Min: path("spec.minReplicaCount"), Max: path("spec.maxReplicaCount"), DefaultMax: 100},
	},
	{
		GroupVersionResource: resource("keda.sh", "v1alpha1", "scaledjobs"), Kind: "ScaledJob", Custom: true,
		Field: annotation("autoscaling.keda.sh/paused"), Parked: `"true"`, StartsJobs: true,
		PodSpec: path("spec.jobTargetRef.template.spec"), ReadyCondition: "Ready",
	},
	{
		GroupVersionResource: resource("argoproj.io", "v1alpha1", "rollouts"), Kind: "Rollout", Custom: true,
		Field: replicas, Parked: "0", Scale: true, Progressive: true, Target: path("spec.workloadRef"),
		PodSpec: podSpec, Observed: observed, ReadyPods: readyReplicas,
	},
	{
		GroupVersionResource: resource("argoproj.io", "v1alpha1", "cronworkflows"), Kind: "CronWorkflow", Custom: true,
		Field: suspend, Parked: "true", StartsJobs: true,
		Schedule: &Schedule{
			Lines: []Path{path("spec.schedule"), path("spec.schedules")}, Zone: path("spec.timezone"), Deadline: startingDeadline,
			LastRun: path("status.lastScheduledTime"), Active: path("status.active"), RunKind: "Workflow",
		},
	},
}

// Declare describes a kind from its FailoverKind. Its definition supplies the rest.
func Declare(declared v1alpha1.FailoverKind) (_ *Kind, err error) {
	spec := declared.Spec
	k := &Kind{Custom: true, Declared: true, PodLabel: spec.PodLabel, ReadyCondition: spec.ReadyCondition}
	k.Resource, k.Group, _ = strings.Cut(declared.Name, ".")
	if slices.ContainsFunc(Kinds, func(b *Kind) bool { return b.GroupResource() == k.GroupResource() }) {
		return nil, fmt.Errorf("%s is built in, and cannot be declared again", declared.Name)
	}
	for _, pointer := range spec.OperatorFields {
		field, err := parseField(pointer)
		if err != nil {
			return nil, fmt.Errorf("operatorFields: %w", err)
		}
		k.OperatorFields = append(k.OperatorFields, field)
	}
	if spec.Roles != nil {
		k.Roles, err = newRoles(*spec.Roles)
	} else if k.Field, err = parseField(spec.Field); err == nil {
		k.Parked, err = parseValue("parkedValue", k.Field, spec.ParkedValue.Raw)
	}
	if err != nil {
		return nil, err
	}
	return k, nil
}

func isAnnotation(field Path) bool {
	return len(field) == 3 && slices.Equal(field, annotation(field[2]))
}

func parseField(pointer string) (field Path, _ error) {
	for step := range strings.SplitSeq(strings.TrimPrefix(pointer, "/"), "/") {
		field = append(field, unescapePointer.Replace(step))
	}
	if inSpec := len(field) > 1 && field[0] == "spec"; !inSpec && !isAnnotation(field) || slices.Contains(field, "") {
		return nil, fmt.Errorf("field is %q, and must be a JSON pointer into spec, such as /spec/replicas, or to an annotation, with ~1 for each / in its name", pointer)
	}
	return field, nil
}

// parseValue reads the JSON that a FailoverKind gives for a field. name is where it stands, for the error.
func parseValue(name string, field Path, data []byte) (v Value, _ error) {
	if err := v.UnmarshalJSON(data); err != nil || v == Absent || strings.ContainsAny(string(v[:1]), "[{") {
		return "", fmt.Errorf("%s is %s, and must be a number, a boolean or a string", name, cmp.Or(string(data), "missing"))
	}
	if isAnnotation(field) && v[0] != '"' {
		v = valueOf(string(v))
	}
	return v, nil
}
