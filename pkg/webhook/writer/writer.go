// Package writer makes Baton's writes to workloads (writer.go) and to their pods, ReplicaSets and Jobs (pods.go).
// It counts them, stores their results in the cache, and leaves each field with its owner (ownership.go).
package writer

import (
	"context"
	"encoding/json"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"gomodules.xyz/jsonpatch/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/retry"

	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/workload"
)

// Cache is told of each write, so that it need not wait for its informers.
type Cache interface {
	WroteWorkload(*workload.Object)
	WroteJob(*batchv1.Job)
	PodLeftGroup(*cache.Pod)
}

// Writer is safe for concurrent use.
type Writer struct {
	client *kube.Client
	cache  Cache
	events record.EventRecorder
	log    *slog.Logger
	writes *prometheus.CounterVec
}

// New returns a Writer.
func New(client *kube.Client, cache Cache, events record.EventRecorder, metrics prometheus.Registerer, log *slog.Logger) *Writer {
	return &Writer{client, cache, events, log, promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "baton_sweep_writes_total",
		Help: "Writes by the sweeper: an empty patch for the webhook, a direct one, a schedule's mark, the end of a Rollout's update, the scale of a ScaledObject's target, the stop of a job or a pod, a step's Job, a rehearsal pod, a pod's labels, the removal of its gate, its guard's release or its eviction.",
	}, []string{"write"})}
}

func (w *Writer) count(write string) { w.writes.WithLabelValues(write).Inc() }

// Warn records a Warning event on a workload.
func (w *Writer) Warn(o *workload.Object, reason, message string) {
	ref := &corev1.ObjectReference{APIVersion: o.Kind.GroupVersion().String(), Kind: o.Kind.Kind, Namespace: o.Ref.Namespace, Name: o.Ref.Name, UID: o.UID}
	w.events.Event(ref, corev1.EventTypeWarning, reason, message)
}

// EmptyPatch sends a workload through admission, and returns what that made of it. The API server
// settles field ownership before admission, so what the webhook changes stays with the user's tool.
func (w *Writer) EmptyPatch(ctx context.Context, o *workload.Object, manager string) (*workload.Object, error) {
	return w.mergePatch(ctx, "webhook", manager, o, "", []byte("{}"))
}

// SetJobOutcome patches a Job's status.
func (w *Writer) SetJobOutcome(ctx context.Context, o *workload.Object, patch []byte) error {
	_, err := w.mergePatch(ctx, "job", workload.ManagerDirect, o, "status", patch)
	if older := workload.WithoutSuccessCriteria(o, patch); apierrors.IsInvalid(err) && older != nil {
		_, err = w.mergePatch(ctx, "job", workload.ManagerDirect, o, "status", older)
	}
	return err
}

// EndUpdate patches the status of a Rollout.
func (w *Writer) EndUpdate(ctx context.Context, o *workload.Object, patch []byte) error {
	_, err := w.mergePatch(ctx, "rollout", workload.ManagerDirect, o, "status", patch)
	return err
}

// Scale gives a scaler's target a count. A labelled one goes through admission, which keeps it parked if it must be.
func (w *Writer) Scale(ctx context.Context, o *workload.Object, count int32) error {
	_, err := w.mergePatch(ctx, "scale", workload.ManagerSweep, o, "", o.ScalePatch(count))
	return err
}

// RecordMembership stores the group that a workload has inherited, or removes that record if group is empty.
func (w *Writer) RecordMembership(ctx context.Context, o *workload.Object, group string) error {
	labels := map[string]*string{workload.LabelMember: nil}
	if group != "" {
		labels[workload.LabelMember] = &group
	}
	_, err := w.mergePatch(ctx, "label", workload.ManagerSweep, o, "", patch{metadata: metadata{Labels: labels}}.encode())
	return ignoreGone(err)
}

// SetMark stores a mark as a schedule's last run.
func (w *Writer) SetMark(ctx context.Context, o *workload.Object, mark workload.ScheduleMark) error {
	marked, err := w.mergePatch(ctx, "mark", workload.ManagerDirect, o, o.Kind.Schedule.Subresource, mark.Patch(o))
	if err == nil && !marked.LastRun.Equal(mark.Time) {
		return kube.ErrUndone
	}
	return err
}

func (w *Writer) mergePatch(ctx context.Context, write, manager string, o *workload.Object, subresource string, patch []byte) (*workload.Object, error) {
	w.count(write)
	result, err := sendPatch(manager, func(options metav1.PatchOptions) (*workload.Object, error) {
		return w.client.Workloads(o.Kind, o.Ref.Namespace).Patch(ctx, o.Ref.Name, subresource, patch, options)
	})
	if err == nil {
		w.cache.WroteWorkload(result)
	}
	return result, err
}

// Rewrite reads a workload afresh and makes it match decide, by a direct write that skips Baton's admission.
// The fields keep their owners.
func (w *Writer) Rewrite(ctx context.Context, o *workload.Object, decide func(*workload.Object) workload.Decision) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		before, err := w.resource(o).Get(ctx, o.Ref.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		live := workload.Read(o.Kind, before)
		d := decide(live)
		if !d.Changes(live) {
			w.cache.WroteWorkload(live)
			return nil
		}
		w.count("direct")
		after, err := w.directPatch(ctx, o, before, d.Patch(o.Kind, before)...)
		if err != nil {
			return err
		}
		if err := w.restoreOwners(ctx, o, after, lostFields(before.GetManagedFields(), after.GetManagedFields())); err != nil {
			// The field is written, which is what matters. A later pass gives up its ownership.
			w.log.Warn("cannot give fields back to their owners", "workload", o.Key, "error", err)
		}
		if d.Changes(workload.Read(o.Kind, after)) {
			return kube.ErrUndone
		}
		return nil
	})
}

// TryRestore makes a dry run of the direct write that would restore a workload, and does nothing unless that is parked.
func (w *Writer) TryRestore(ctx context.Context, o *workload.Object, autoscaler *workload.Bounds) error {
	u, err := w.resource(o).Get(ctx, o.Ref.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	live := workload.Read(o.Kind, u)
	if !live.Parked() {
		return nil
	}
	data, err := json.Marshal(live.Restored(autoscaler).Patch(o.Kind, u))
	if err != nil {
		return err
	}
	_, err = sendPatch(workload.ManagerDirect, func(options metav1.PatchOptions) (*unstructured.Unstructured, error) {
		options.DryRun = []string{metav1.DryRunAll}
		return w.resource(o).Patch(ctx, o.Ref.Name, types.JSONPatchType, data, options)
	})
	return err
}

// directPatch skips Baton's admission. It fails with a conflict unless u is the current version.
func (w *Writer) directPatch(ctx context.Context, o *workload.Object, u *unstructured.Unstructured, operations ...jsonpatch.Operation) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(append(operations, jsonpatch.NewOperation("replace", "/metadata/resourceVersion", u.GetResourceVersion())))
	if err != nil {
		return nil, err
	}
	u, err = sendPatch(workload.ManagerDirect, func(options metav1.PatchOptions) (*unstructured.Unstructured, error) {
		return w.resource(o).Patch(ctx, o.Ref.Name, types.JSONPatchType, data, options)
	})
	if err != nil {
		return nil, err
	}
	w.cache.WroteWorkload(workload.Read(o.Kind, u))
	return u, nil
}

func (w *Writer) resource(o *workload.Object) dynamic.ResourceInterface {
	return w.client.Dynamic.Resource(o.Kind.GroupVersionResource).Namespace(o.Ref.Namespace)
}
