package reconcile

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"gomodules.xyz/jsonpatch/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// patience is how long a change waits for the webhook.
	patience = 2 * time.Second
	// lapsePatience is that of a park after a lapse, whose whole margin is 2 s.
	lapsePatience = 500 * time.Millisecond
	// requestTimeout bounds each task.
	requestTimeout = 30 * time.Second
)

var (
	errNotYet  = errors.New("the webhook did not make the change")
	errChanged = errors.New("another admission webhook undoes the change")
)

func (s *Sweeper) client(o *workload.Object) dynamic.ResourceInterface {
	return s.dynamic.Resource(o.Kind.GroupVersionResource).Namespace(o.Ref.Namespace)
}

// nudge sends an empty patch. Field ownership is settled before admission, so
// what the webhook then changes stays with the user's tool.
func (s *Sweeper) nudge(ctx context.Context, o *workload.Object, manager string, dryRun ...string) (*workload.Object, error) {
	return s.skimmer(o.Kind).merge(ctx, o.Ref, []byte("{}"), metav1.PatchOptions{FieldManager: manager, DryRun: dryRun})
}

// urgency is how hard a change presses.
type urgency int

const (
	// asking only tries the webhook.
	asking urgency = iota
	// insisting writes directly if the webhook fails, or is known to be slow.
	insisting
	// lapsing insists, with less patience.
	lapsing
)

// correct makes a workload match decide. It lets the webhook do it, and checks:
// the other replica may have answered, with another verdict.
func (s *Sweeper) correct(ctx context.Context, o *workload.Object, decide func(*workload.Object) workload.Decision, how urgency) error {
	wait, manager := patience, workload.ManagerSweep
	if how == lapsing {
		wait, manager = lapsePatience, workload.ManagerLapse
	}
	if how == asking || s.reach.delay() < wait {
		s.writes.WithLabelValues("webhook").Inc()
		brief, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		result, err := s.nudge(brief, o, manager)
		switch {
		case ctx.Err() != nil || apierrors.IsNotFound(err):
			return err
		case err == nil:
			s.inventory.wrote(result)
			if !decide(result).Changes(result) {
				return nil
			}
		case brief.Err() != nil:
			s.reach.suspect(wait)
		case ourWebhookFailed.MatchString(err.Error()):
			s.reach.suspect(never)
		}
	}
	if how == asking {
		return errNotYet
	}
	return s.Rewrite(ctx, o, decide)
}

// Rewrite reads a workload afresh and makes it match decide, past admission.
// The fields' owners stay as they were.
func (s *Sweeper) Rewrite(ctx context.Context, o *workload.Object, decide func(*workload.Object) workload.Decision) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		before, err := s.client(o).Get(ctx, o.Ref.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		live := workload.Read(o.Kind, before)
		d := decide(live)
		if !d.Changes(live) {
			s.inventory.wrote(live)
			return nil
		}
		s.writes.WithLabelValues("direct").Inc()
		after, err := s.patch(ctx, o, before, d.Patch(o.Kind, before)...)
		if err != nil {
			return err
		}
		result := workload.Read(o.Kind, after)
		s.inventory.wrote(result)
		if err := s.giveBack(ctx, o, after, before.GetManagedFields()); err != nil {
			// The field is written, which is what matters. A later pass lets go of it.
			s.cfg.Log.Warn("cannot give fields back to their owners", "workload", o.Key, "error", err)
		}
		if d.Changes(result) {
			return errChanged
		}
		return nil
	})
}

// patch applies operations past admission, and conflicts unless u is current.
func (s *Sweeper) patch(ctx context.Context, o *workload.Object, u *unstructured.Unstructured, operations ...jsonpatch.Operation) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(append(operations, jsonpatch.NewOperation("replace", "/metadata/resourceVersion", u.GetResourceVersion())))
	if err != nil {
		return nil, err
	}
	return s.client(o).Patch(ctx, o.Ref.Name, types.JSONPatchType, data, metav1.PatchOptions{FieldManager: workload.ManagerDirect})
}
