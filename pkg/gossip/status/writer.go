package status

import (
	"context"
	"log/slog"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/handover"
)

// Writer writes a status if it differs from the object's, and then records what
// changed as events and in the log. It never changes the object that it is given.
type Writer struct {
	Client   client.Client
	Recorder record.EventRecorder
	Logger   *slog.Logger
}

// Group writes a group's status.
func (w Writer) Group(ctx context.Context, old *v1alpha1.FailoverGroup, s v1alpha1.FailoverGroupStatus) error {
	if equality.Semantic.DeepEqual(old.Status, s) {
		return nil
	}
	object := old.DeepCopy()
	s.DeepCopyInto(&object.Status)
	if err := w.Client.Status().Update(ctx, object); err != nil {
		return err
	}
	for _, m := range slices.Backward(s.History) {
		if !slices.ContainsFunc(old.Status.History, func(o v1alpha1.Move) bool { return o.Number == m.Number && o.To == m.To }) {
			w.event(object, m.Cause != string(handover.CauseLost) && m.Cause != string(handover.CauseUnhealthy), "Moved", m.To+" is active: "+m.Message)
		}
	}
	for _, o := range s.Outages {
		if !slices.ContainsFunc(old.Status.Outages, func(known v1alpha1.Outage) bool { return known.BeganAt.Equal(&o.BeganAt) }) {
			w.event(object, false, "Outage", o.Message)
		}
	}
	if s.Phase != old.Status.Phase {
		w.event(object, s.Phase != string(handover.Lapsed) && s.Phase != string(handover.Forced), s.Phase, "this cluster's phase is "+s.Phase)
	}
	w.transitions(object, old.Status.Conditions, s.Conditions)
	return nil
}

// Fleet writes a Fleet's status.
func (w Writer) Fleet(ctx context.Context, old *v1alpha1.Fleet, s v1alpha1.FleetStatus) error {
	object := old.DeepCopy()
	object.Status = s
	return w.update(ctx, old, object, old.Status.Conditions, s.Conditions)
}

// Policy writes a policy's status.
func (w Writer) Policy(ctx context.Context, old *v1alpha1.FailoverPolicy, s v1alpha1.FailoverPolicyStatus) error {
	object := old.DeepCopy()
	object.Status = s
	return w.update(ctx, old, object, old.Status.Conditions, s.Conditions)
}

func (w Writer) update(ctx context.Context, old, object client.Object, before, after []metav1.Condition) error {
	if equality.Semantic.DeepEqual(old, object) {
		return nil
	}
	err := w.Client.Status().Update(ctx, object)
	if err == nil {
		w.transitions(object, before, after)
	}
	return err
}

// Order writes an order's status.
func (w Writer) Order(ctx context.Context, old *v1alpha1.FailoverOrder, s v1alpha1.FailoverOrderStatus) error {
	s = *s.DeepCopy()
	if s.Message = cleanMessage(s.Message); s.Drill != nil {
		for i, step := range s.Drill.Steps {
			s.Drill.Steps[i].Failure, s.Drill.Steps[i].Note = cleanMessage(step.Failure), cleanMessage(step.Note)
		}
		for i, check := range s.Drill.Checks {
			s.Drill.Checks[i].Message = cleanMessage(check.Message)
		}
	}
	if equality.Semantic.DeepEqual(old.Status, s) {
		return nil
	}
	object := old.DeepCopy()
	object.Status = s
	if err := w.Client.Status().Update(ctx, object); err != nil {
		return err
	}
	if s.Phase != old.Status.Phase {
		w.event(object, s.Phase != v1alpha1.OrderFailed, string(s.Phase), s.Message)
	}
	return nil
}

// transitions records each condition that went wrong, or wrong in a new way, or came right again.
func (w Writer) transitions(object client.Object, before, after []metav1.Condition) {
	for _, c := range after {
		ok := c.Status == metav1.ConditionTrue
		switch i := slices.IndexFunc(before, func(old metav1.Condition) bool { return old.Type == c.Type }); {
		case c.Status == metav1.ConditionUnknown:
		case !ok && (i < 0 || before[i].Reason != c.Reason):
			w.event(object, false, c.Reason, c.Message)
		case ok && i >= 0 && before[i].Status == metav1.ConditionFalse:
			w.event(object, true, c.Type, c.Type+" is True")
		}
	}
}

func (w Writer) event(object client.Object, normal bool, reason, message string) {
	kind, level := corev1.EventTypeWarning, slog.LevelWarn
	if normal {
		kind, level = corev1.EventTypeNormal, slog.LevelInfo
	}
	w.Recorder.Event(object, kind, reason, message)
	w.Logger.Log(context.Background(), level, message, "name", object.GetName(), "reason", reason)
}
