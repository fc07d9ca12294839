package writer

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/workload"
)

// removeGate is the spec of a strategic merge patch that removes Baton's scheduling gate.
const removeGate = `{"schedulingGates":[{"$patch":"delete","name":"` + workload.SchedulingGate + `"}]}`

// patchObject patches a pod, a ReplicaSet or a Job by the Patch method of its typed client.
func patchObject[T any](ctx context.Context, send func(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error), name string, p patch) (T, error) {
	return sendPatch(workload.ManagerSweep, func(options metav1.PatchOptions) (T, error) {
		return send(ctx, name, types.StrategicMergePatchType, p.encode(), options)
	})
}

// A patch is a merge patch, in which a nil value removes its label or annotation.
type patch struct {
	metadata `json:"metadata"`
	Spec     json.RawMessage `json:"spec,omitempty"`
}

type metadata struct {
	UID         types.UID          `json:"uid,omitempty"`
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
}

func (p patch) encode() []byte {
	data, _ := json.Marshal(p) // It holds only strings and constant JSON.
	return data
}

// PodEvent records an event on a pod.
func (w *Writer) PodEvent(pod *cache.Pod, eventType, reason, message string) {
	w.events.Event(&corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, eventType, reason, message)
}

// CreatePod creates a pod for a rehearsal, and returns it as it was admitted. dryRun is nothing or metav1.DryRunAll.
func (w *Writer) CreatePod(ctx context.Context, pod *corev1.Pod, dryRun ...string) (*corev1.Pod, error) {
	if dryRun == nil {
		w.count("rehearsal")
	}
	return w.client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{FieldManager: workload.ManagerSweep, DryRun: dryRun})
}

// DeletePod gives the pod its own grace period if graceSeconds is nil. A pod that is gone already is no error.
func (w *Writer) DeletePod(ctx context.Context, pod *cache.Pod, graceSeconds *int64) error {
	w.count("pod")
	err := w.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: graceSeconds, Preconditions: &metav1.Preconditions{UID: &pod.UID}})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// EvictPod does not retry, as client-go would wait out each refusal by a disruption budget.
func (w *Writer) EvictPod(ctx context.Context, pod *cache.Pod) error {
	w.count("eviction")
	return w.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}},
		}).Do(ctx).Error()
}

// AddToGroup labels a pod as a member of a group, and names the workload that it belongs to.
func (w *Writer) AddToGroup(ctx context.Context, pod *cache.Pod, group, origin string) error {
	return w.patchPod(ctx, "label", pod, patch{metadata: metadata{
		Labels: map[string]*string{workload.LabelMember: &group}, Annotations: map[string]*string{workload.AnnotationWorkload: &origin},
	}})
}

// ReleaseGuard tells a pod's guards, through the kubelet, never to stop it.
func (w *Writer) ReleaseGuard(ctx context.Context, pod *cache.Pod) error {
	return w.patchPod(ctx, "release", pod, patch{metadata: metadata{Annotations: map[string]*string{workload.AnnotationGuard: new("false")}}})
}

// Ungate lets a pod be scheduled.
func (w *Writer) Ungate(ctx context.Context, pod *cache.Pod) error {
	return w.patchPod(ctx, "gate", pod, patch{metadata{Annotations: map[string]*string{workload.AnnotationHeld: nil}}, []byte(removeGate)})
}

// RemoveFromGroup takes Baton's label off a pod and its owner, releases its guard, and removes its gate.
func (w *Writer) RemoveFromGroup(ctx context.Context, pod *cache.Pod) error {
	if err := w.LabelChild(ctx, pod.Owner, nil); err != nil {
		return err
	}
	p := patch{metadata: metadata{Labels: map[string]*string{workload.LabelMember: nil}, Annotations: map[string]*string{workload.AnnotationWorkload: nil}}}
	if pod.Guard.Armed() {
		p.Annotations[workload.AnnotationGuard] = new("false")
	}
	if pod.Gated {
		p.Annotations[workload.AnnotationHeld], p.Spec = nil, []byte(removeGate)
	}
	err := w.patchPod(ctx, "release", pod, p)
	if err == nil {
		w.cache.PodLeftGroup(pod)
	}
	return err
}

func (w *Writer) patchPod(ctx context.Context, write string, pod *cache.Pod, p patch) error {
	w.count(write)
	p.UID = pod.UID
	_, err := patchObject(ctx, w.client.CoreV1().Pods(pod.Namespace).Patch, pod.Name, p)
	return ignoreGone(err)
}

// LabelChild sets Baton's label on a ReplicaSet or a Job, or removes it if group is nil. It does nothing for any other kind.
func (w *Writer) LabelChild(ctx context.Context, ref workload.Ref, group *string) (err error) {
	p := patch{metadata: metadata{Labels: map[string]*string{workload.LabelMember: group}}}
	switch ref.GroupKind.String() {
	case "ReplicaSet.apps":
		w.count("label")
		_, err = patchObject(ctx, w.client.AppsV1().ReplicaSets(ref.Namespace).Patch, ref.Name, p)
	case "Job.batch":
		w.count("label")
		_, err = patchObject(ctx, w.client.BatchV1().Jobs(ref.Namespace).Patch, ref.Name, p)
	}
	return ignoreGone(err)
}

// StopJob ends a Job by its deadline. Deleting it would lose its history, and suspending it would hold up every
// later run of a CronJob that forbids overlap. Unless unstartedAt is zero, it notes that the Job had not started by then.
func (w *Writer) StopJob(ctx context.Context, job workload.Ref, unstartedAt time.Time) error {
	p := patch{Spec: []byte(`{"activeDeadlineSeconds":0}`)}
	if !unstartedAt.IsZero() {
		p.Annotations = map[string]*string{workload.AnnotationUnstarted: new(unstartedAt.UTC().Format(time.RFC3339))}
	}
	w.count("job")
	stopped, err := patchObject(ctx, w.client.BatchV1().Jobs(job.Namespace).Patch, job.Name, p)
	if err == nil {
		w.cache.WroteJob(stopped)
	}
	return err
}

// CreateRun creates the Job for one attempt at a step, unless it exists.
func (w *Writer) CreateRun(ctx context.Context, step *workload.Object, run contract.JobRun) error {
	jobs := w.client.BatchV1().Jobs(step.Ref.Namespace)
	template, err := jobs.Get(ctx, step.Ref.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	w.count("step")
	if _, err = jobs.Create(ctx, workload.NewRun(template, step.Group, run), metav1.CreateOptions{FieldManager: workload.ManagerSweep}); apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func ignoreGone(err error) error {
	// A patch that names a UID is invalid for a later pod of the same name.
	if cause, _ := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid); apierrors.IsNotFound(err) || cause.Field == "metadata.uid" {
		return nil
	}
	return err
}
