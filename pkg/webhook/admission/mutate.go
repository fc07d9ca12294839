// Package admission answers the API server's admission requests.
//
// The Mutator parks and restores workloads as they are written (mutate.go), from the verdicts in memory. pkg/workload
// decides, and this package only translates. No label can select a scale request (scale.go), a CronJob's Job or every
// pod of a member (pods.go), so for those it looks the workload up in the cache. serve.go has the HTTP side.
//
// The Validator (validate.go) refuses those of Baton's own resources whose faults a
// schema cannot see, and the LabelWarner (labels.go) warns of labels that have no effect.
// orders.go, steps.go and ownwrites.go do what the admission policies in Baton's manifests cannot.
package admission

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/quota"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

// Verdicts gives the desired state of each group; see verdicts.Tracker.
type Verdicts interface {
	Groups() []string
	Desired(group string) workload.DesiredState
	DesiredAsLeader(group string) workload.DesiredState
}

// Cache looks workloads up, and returns nil for what it does not know; see cache.Cache.
type Cache interface {
	Kind(schema.GroupResource) *workload.Kind
	Workload(workload.Ref) *workload.Object
	WorkloadOf(context.Context, *corev1.Pod) (*workload.Object, error)
	ReadTargetTemplate(context.Context, *workload.Object) (*quota.Template, error)
	WorkloadCount() int
	Databases(group string) []contract.Database
	Autoscaler(workload.Ref) *workload.Bounds
	PresenceOf(*workload.Object) workload.Presence
}

// Guards says whether and how pods can be given a guard; see guards.Controller.
type Guards interface {
	SidecarConfig(namespace string) (inject.SidecarConfig, error)
	QuotaFault(w workload.Write, template func() *quota.Template) string
	PodQuotaFault(*workload.Object, *corev1.Pod) string
	NoteRefusal(o *workload.Object, cause string)
}

// Mutator admits workloads, their scale requests, CronJobs' Jobs and pods. Of what it calls, only what takes a context may block.
type Mutator struct {
	// Ready returns nil once the other fields can be trusted.
	Ready    func() error
	Verdicts Verdicts
	Cache    Cache
	Guards   Guards
	// FromAPIServer checks the password at the end of a scale request's path.
	FromAPIServer func(password string) bool
	// Rewrite makes a stored workload match a decision, by a write that skips admission.
	Rewrite func(context.Context, *workload.Object, func(*workload.Object) workload.Decision) error
}

// Handle answers one request.
func (m Mutator) Handle(ctx context.Context, req admission.Request) admission.Response {
	if err := m.Ready(); err != nil {
		return cannotAnswer(ctx, err)
	}
	resource := schema.GroupResource{Group: req.Resource.Group, Resource: req.Resource.Resource}
	if resource == corev1.Resource("pods") {
		return m.admitPod(ctx, req)
	}
	if workload.IsRunResource(resource) && req.Operation == admissionv1.Create {
		if owner := workload.OwnerOf(workload.Trim(&workload.Kind{}, string(req.Object.Raw))); owner != (workload.Ref{}) {
			owner.Namespace = req.Namespace
			return m.admitJob(owner, time.Time{})
		}
	}
	switch k := m.Cache.Kind(resource); {
	case k == nil:
		return cannotAnswer(ctx, fmt.Errorf("this replica does not know how to park %s yet; try again", resource))
	case req.SubResource == "scale":
		return m.admitScale(ctx, req, k)
	default:
		return m.admitWorkload(ctx, req, k)
	}
}

func (m Mutator) admitWorkload(ctx context.Context, req admission.Request, k *workload.Kind) admission.Response {
	u := workload.Trim(k, string(req.Object.Raw))
	u.SetNamespace(req.Namespace)
	w := workload.Write{New: workload.Read(k, u), WorkloadCount: m.Cache.WorkloadCount()}
	manager := gjson.GetBytes(req.Options.Raw, "fieldManager").Str
	fromReconciler := manager == workload.ManagerSweep || manager == workload.ManagerLapse
	if req.Operation == admissionv1.Update {
		w.Old = workload.Read(k, workload.Trim(k, string(req.OldObject.Raw)))
		if w.Old.Group != w.New.Group {
			w.Former = m.Verdicts.Desired(w.Old.Group)
		}
		// A user's write may ask for the value that a parked workload holds already. The reconciler's empty patches ask for nothing.
		if w.Old.Saved != "" && w.Old.Value == w.New.Value && !fromReconciler {
			var old, updated unstructured.Unstructured
			if err := errors.Join(kjson.Unmarshal(req.OldObject.Raw, &old.Object), kjson.Unmarshal(req.Object.Raw, &updated.Object)); err != nil {
				return admission.Errored(http.StatusBadRequest, err)
			}
			w.Restated = workload.Restates(k, &old, &updated, manager)
		}
	} else if k.RunsToCompletion && w.New.Owned() {
		return m.admitJob(w.New.Owner, w.New.Slot)
	}
	w.Autoscaler, w.Target = m.Cache.Autoscaler(w.New.Ref), m.Cache.Workload(w.New.Target)

	desired := m.desired(w.New.Group, manager)
	if w.New.Database != nil {
		desired.Databases = m.Cache.Databases(w.New.Group)
	}
	if !fromReconciler {
		w.PodsGated = m.isHeld(w.Old, desired)
		m.addGuardFaults(&w, desired, req)
		if err := m.addTargetObstacle(ctx, &w, desired); err != nil {
			return cannotAnswer(ctx, err)
		}
	}
	d := workload.Decide(w, desired)
	if d.Refusal != "" {
		return admission.Denied(d.Refusal)
	}
	if !desired.Known && w.New.Group != "" {
		d.Warnings = append(d.Warnings, m.unknownGroupWarning(w.New.Group))
	}
	return admission.Patched("", d.Patch(k, u)...).WithWarnings(d.Warnings...)
}

// admitJob refuses a Job or a Workflow that is created from a schedule which must not run here: by hand, or
// by a controller that has not seen a park. The slot then stays open for the next active cluster.
func (m Mutator) admitJob(owner workload.Ref, slot time.Time) admission.Response {
	if parent := m.Cache.Workload(owner); parent != nil && parent.Kind.Schedule != nil {
		if why := m.Verdicts.Desired(parent.Group).AdmitJob(parent, slot, m.Cache.PresenceOf(parent)); why != "" {
			return admission.Denied(why)
		}
	}
	return admission.Allowed("")
}

// isHeld reports whether a workload that should be parked is not, and has its pods gated instead.
func (m Mutator) isHeld(o *workload.Object, desired workload.DesiredState) bool {
	return o != nil && o.Running() && desired.Action(o) == contract.Park && m.Cache.PresenceOf(o) == workload.HeldHere
}

// addGuardFaults adds to a write what would keep its pods from having guards.
func (m Mutator) addGuardFaults(w *workload.Write, desired workload.DesiredState, req admission.Request) {
	if !desired.MayGuard(w.New) || w.New.Owned() {
		return
	}
	text, oldText := workload.TemplateJSON(w.New.Kind, string(req.Object.Raw)), workload.TemplateJSON(w.New.Kind, string(req.OldObject.Raw))
	template := sync.OnceValue(func() *quota.Template { return quota.ParseTemplate(text) })
	w.QuotaFault = m.Guards.QuotaFault(*w, template)
	// Most updates leave the template alone, and decoding it would be most of their cost.
	if text == oldText && w.Old != nil && w.Old.Group == w.New.Group && desired.MayGuard(w.Old) || template() == nil {
		return
	}
	if w.Obstacle = template().Obstacle; w.Obstacle != "" {
		if old := quota.ParseTemplate(oldText); old != nil {
			w.OldObstacle = old.Obstacle
		}
	}
}

// addTargetObstacle adds to a write what would keep guards from the pods of a workload that it brings into the group.
func (m Mutator) addTargetObstacle(ctx context.Context, w *workload.Write, desired workload.DesiredState) error {
	o, old := w.New, w.Old
	if o.Target == (workload.Ref{}) || !desired.MayGuard(o) || old != nil && old.Target == o.Target && old.Group == o.Group && desired.MayGuard(old) {
		return nil
	}
	template, err := m.Cache.ReadTargetTemplate(ctx, o)
	if template != nil && template.Obstacle != "" {
		w.Obstacle = "in " + o.Target.String() + ", " + template.Obstacle
	}
	return err
}

// desired returns a group's desired state for a write by a field manager. This replica may not be
// the leader, so it takes the leader's word, in the manager's name, that a lease has lapsed or a drain has ended.
func (m Mutator) desired(group, manager string) workload.DesiredState {
	if manager == workload.ManagerLapse {
		if asLeader := m.Verdicts.DesiredAsLeader(group); asLeader.Lapsed {
			return asLeader
		}
	}
	d := m.Verdicts.Desired(group)
	d.Draining = manager != workload.ManagerSweep && !d.Lapsed && d.Now.Before(d.Verdict.DrainUntil)
	return d
}

func (m Mutator) unknownGroupWarning(group string) string {
	warning := fmt.Sprintf("there is no FailoverGroup %s, so its new workloads are parked and its running ones are left alone", group)
	if nearest := workload.NearestGroup(group, m.Verdicts.Groups()); nearest != "" {
		warning += "; the nearest name is " + nearest
	}
	return warning
}
