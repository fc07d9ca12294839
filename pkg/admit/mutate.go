package admit

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/inject"
	"github.com/baton-k8s/baton/pkg/workload"
)

// maxListed is how many groups a warning names.
const maxListed = 10

// Cluster is what admission knows of its cluster. Only the methods with a context may block.
type Cluster interface {
	// Ready returns nil once the other methods can be trusted.
	Ready() error
	Groups() []string
	// Labelled counts the workloads.
	Labelled() int
	Stance(group string) workload.Stance
	// These return nil for what they do not know.
	Kind(schema.GroupResource) *workload.Kind
	Workload(workload.Ref) *workload.Object
	Autoscaler(workload.Ref) *workload.Bounds
	WorkloadOf(context.Context, *corev1.Pod) (*workload.Object, error)
	// Reread returns a workload as the API server has it.
	Reread(context.Context, *workload.Object) (*workload.Object, error)
	// GuardKit returns what to make a pod's guard from, if that is proven, and otherwise whether it soon may be.
	GuardKit(namespace string, form inject.Form) (kit inject.Kit, proven, soon bool)
	// FromAPIServer checks the password that ends a request's path.
	FromAPIServer(password string) bool
	// Rewrite makes the stored workload match a decision, past admission.
	Rewrite(context.Context, *workload.Object, func(*workload.Object) workload.Decision) error
}

// Mutator admits workloads, their scale requests, CronJobs' Jobs and pods.
type Mutator struct{ Cluster Cluster }

type passwordKey struct{}

// Register serves m at /mutate, with or without a password after it.
func (m Mutator) Register(server webhook.Server) {
	hook := &webhook.Admission{Handler: m, WithContextFunc: func(ctx context.Context, r *http.Request) context.Context {
		return context.WithValue(ctx, passwordKey{}, r.PathValue("password"))
	}}
	server.Register("/mutate", hook)
	server.Register("/mutate/{password}", hook)
}

// Handle answers one request.
func (m Mutator) Handle(ctx context.Context, req admission.Request) admission.Response {
	if err := m.Cluster.Ready(); err != nil {
		return admission.Errored(http.StatusServiceUnavailable, err)
	}
	resource := schema.GroupResource{Group: req.Resource.Group, Resource: req.Resource.Resource}
	if resource == corev1.Resource("pods") {
		return m.pod(ctx, req)
	}
	k := m.Cluster.Kind(resource)
	switch {
	case k == nil:
		return admission.Errored(http.StatusServiceUnavailable, fmt.Errorf("this replica does not know how to park %s yet; try again", resource))
	case req.SubResource == "scale":
		return m.scale(ctx, req, k)
	}

	u := workload.Skim(k, string(req.Object.Raw))
	u.SetNamespace(req.Namespace)
	w := workload.Write{New: workload.Read(k, u), Labelled: m.Cluster.Labelled()}
	manager := gjson.GetBytes(req.Options.Raw, "fieldManager").Str
	if req.Operation == admissionv1.Update {
		w.Old = workload.Read(k, workload.Skim(k, string(req.OldObject.Raw)))
		// Baton's own empty patches restate nothing.
		if w.Old.Saved != "" && w.Old.Value == w.New.Value && manager != workload.ManagerSweep && manager != workload.ManagerLapse {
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
	d := workload.Decide(w, stance)
	if d.Refusal != "" {
		return admission.Denied(d.Refusal)
	}
	if !stance.Known && w.New.Group != "" {
		d.Warnings = append(d.Warnings, m.unknown(w.New.Group))
	}
	return admission.Patched("", d.Patch(k, u)...).WithWarnings(d.Warnings...)
}

// stance leaves it to the sweeper to say that a lease has lapsed or a drain has ended.
func (m Mutator) stance(group, manager string) workload.Stance {
	s := m.Cluster.Stance(group)
	if manager == workload.ManagerLapse && s.Known {
		if agreed := workload.NewStance(s.Verdict, workload.Responsible, clock.Now()); agreed.Lapsed {
			return agreed
		}
	}
	s.Draining = manager != workload.ManagerSweep && !s.Lapsed && time.Now().Before(s.Verdict.DrainUntil)
	return s
}

func (m Mutator) unknown(group string) string {
	groups := m.Cluster.Groups()
	listed := "there are no groups"
	if len(groups) > 0 {
		listed = "the groups are " + strings.Join(groups[:min(len(groups), maxListed)], ", ")
	}
	if len(groups) > maxListed {
		listed += fmt.Sprintf(" and %d more", len(groups)-maxListed)
	}
	return fmt.Sprintf("there is no FailoverGroup %s, so its new workloads are parked and its running ones are left alone; %s", group, listed)
}
