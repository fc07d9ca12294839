package admission

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/guards"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

// Cluster is what admission knows of its cluster. Only the methods with a context may block.
type Cluster interface {
	// Ready returns nil once the other methods can be trusted.
	Ready() error
	Groups() []string
	// Labelled counts the workloads.
	Labelled() int
	Stance(group string) workload.DesiredState
	// LapsedStance returns the stance of the replica that sweeps, and says whether its lease has run out.
	LapsedStance(group string) (workload.DesiredState, bool)
	// These return nil for what they do not know.
	Kind(schema.GroupResource) *workload.Kind
	Workload(workload.Ref) *workload.Object
	Autoscaler(workload.Ref) *workload.Bounds
	WorkloadOf(context.Context, *corev1.Pod) (*workload.Object, error)
	Presence(*workload.Object) workload.Presence
	// PodQuotaFault says which quota has room for a new pod but not for the guards, or is empty.
	PodQuotaFault(*workload.Object, *corev1.Pod) string
	// NoteRefusal has the group's status say why a member's pod was refused for its guard. An empty cause ends that.
	NoteRefusal(o *workload.Object, cause string)
	// GuardKit returns what to make the guard of a pod in a namespace from.
	GuardKit(namespace string) (inject.SidecarConfig, error)
	// QuotaFault says which quota would have no room for the guards after a write, or is empty.
	QuotaFault(w workload.Write, template func() *guards.Template) string
	// FromAPIServer checks the password that ends a request's path.
	FromAPIServer(password string) bool
	// Rewrite makes the stored workload match a decision, past admission.
	Rewrite(context.Context, *workload.Object, func(*workload.Object) workload.Decision) error
}

// Mutator admits workloads, their scale requests, CronJobs' Jobs and pods.
type Mutator struct{ Cluster Cluster }

// Handle answers one request.
func (m Mutator) Handle(ctx context.Context, req admission.Request) admission.Response {
	if err := m.Cluster.Ready(); err != nil {
		return cannotAnswer(ctx, err)
	}
	resource := schema.GroupResource{Group: req.Resource.Group, Resource: req.Resource.Resource}
	if resource == corev1.Resource("pods") {
		return m.pod(ctx, req)
	}
	k := m.Cluster.Kind(resource)
	switch {
	case k == nil:
		return cannotAnswer(ctx, fmt.Errorf("this replica does not know how to park %s yet; try again", resource))
	case req.SubResource == "scale":
		return m.scale(ctx, req, k)
	}

	u := workload.Trim(k, string(req.Object.Raw))
	u.SetNamespace(req.Namespace)
	w := workload.Write{New: workload.Read(k, u), Labelled: m.Cluster.Labelled()}
	manager := gjson.GetBytes(req.Options.Raw, "fieldManager").Str
	sweeps := manager == workload.ManagerSweep || manager == workload.ManagerLapse
	if req.Operation == admissionv1.Update {
		w.Old = workload.Read(k, workload.Trim(k, string(req.OldObject.Raw)))
		if w.Old.Group != w.New.Group {
			w.Former = m.Cluster.Stance(w.Old.Group)
		}
		// Baton's own empty patches restate nothing.
		if w.Old.Saved != "" && w.Old.Value == w.New.Value && !sweeps {
			var old, updated unstructured.Unstructured
			if err := errors.Join(kjson.Unmarshal(req.OldObject.Raw, &old.Object), kjson.Unmarshal(req.Object.Raw, &updated.Object)); err != nil {
				return admission.Errored(http.StatusBadRequest, err)
			}
			w.Restated = workload.Restates(k, &old, &updated, manager)
		}
	} else if k.Once && w.New.Owned() {
		return m.job(w.New)
	}
	w.Autoscaler = m.Cluster.Autoscaler(w.New.Ref)

	stance := m.stance(w.New.Group, manager)
	if !sweeps {
		w.Held = m.held(w.Old, stance)
		m.judgeGuards(&w, stance, req)
	}
	d := workload.Decide(w, stance)
	if d.Refusal != "" {
		return admission.Denied(d.Refusal)
	}
	if !stance.Known && w.New.Group != "" {
		d.Warnings = append(d.Warnings, m.unknown(w.New.Group))
	}
	return admission.Patched("", d.Patch(k, u)...).WithWarnings(d.Warnings...)
}

// held says that a workload which should be parked is not, and has its pods gated instead.
func (m Mutator) held(o *workload.Object, s workload.DesiredState) bool {
	return o != nil && o.Running() && s.Action(o) == contract.Park && m.Cluster.Presence(o) == workload.HeldHere
}

// judgeGuards adds to a write what would keep its pods from having guards.
func (m Mutator) judgeGuards(w *workload.Write, s workload.DesiredState, req admission.Request) {
	if !s.MayGuard(w.New) || w.New.Owned() {
		return
	}
	text, oldText := workload.TemplateJSON(w.New.Kind, string(req.Object.Raw)), workload.TemplateJSON(w.New.Kind, string(req.OldObject.Raw))
	template := sync.OnceValue(func() *guards.Template { return guards.ParseTemplate(text) })
	w.QuotaFault = m.Cluster.QuotaFault(*w, template)
	// Most updates leave the template alone, and decoding it would be most of their cost.
	if text == oldText && w.Old != nil && w.Old.Group == w.New.Group && s.MayGuard(w.Old) || template() == nil {
		return
	}
	if w.Obstacle = template().Obstacle; w.Obstacle != "" {
		if old := guards.ParseTemplate(oldText); old != nil {
			w.OldObstacle = old.Obstacle
		}
	}
}

// stance leaves it to the sweeper to say that a lease has lapsed or a drain has ended.
func (m Mutator) stance(group, manager string) workload.DesiredState {
	s := m.Cluster.Stance(group)
	if manager == workload.ManagerLapse && s.Known {
		if agreed, lapsed := m.Cluster.LapsedStance(group); lapsed {
			return agreed
		}
	}
	s.Draining = manager != workload.ManagerSweep && !s.Lapsed && s.Now.Before(s.Verdict.DrainUntil)
	return s
}

func (m Mutator) unknown(group string) string {
	warning := fmt.Sprintf("there is no FailoverGroup %s, so its new workloads are parked and its running ones are left alone", group)
	if nearest := workload.NearestGroup(group, m.Cluster.Groups()); nearest != "" {
		warning += "; the nearest name is " + nearest
	}
	return warning
}
