package reconcile

import (
	"context"
	"regexp"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// probeEvery is how long a webhook that nobody calls may be unreachable unnoticed.
	probeEvery = time.Minute
	// probeTimeout outlasts the webhook's own, so that the API server gives the cause.
	probeTimeout = 15 * time.Second
)

var ourWebhookFailed = regexp.MustCompile(`failed calling webhook "[^"]*\.baton\.dev"`)

// reach knows whether the API server can call the webhook in good time, which
// ready pods do not show. It finds out by a dry run, which stores nothing.
type reach struct {
	s     *Sweeper
	doubt bell
	// slowness is the time.Duration that delay returns.
	slowness atomic.Int64
	// cause is nil unless probes fail.
	cause atomic.Pointer[string]
}

func newReach(s *Sweeper) *reach { return &reach{s: s, doubt: newBell()} }

// delay is how long the last probe took, or a write since that was given up on.
// It is never if the webhook failed.
func (r *reach) delay() time.Duration { return time.Duration(r.slowness.Load()) }

// suspect takes note of a write that the webhook failed or held up, until a probe says otherwise.
func (r *reach) suspect(delay time.Duration) {
	if delay > r.delay() {
		r.slowness.Store(int64(delay))
		r.doubt.ring()
	}
}

func (r *reach) run(ctx context.Context) {
	for failures := 0; ; {
		began := time.Now()
		err := r.probe(ctx)
		failed := err != nil && ourWebhookFailed.MatchString(err.Error())
		took := time.Since(began)
		if failed {
			took = never
		}
		r.slowness.Store(int64(took))

		// One failure is no news: a replica may have just left the Service.
		if failures++; !failed {
			failures = 0
		}
		if failures == 2 {
			r.s.cfg.Log.Warn("the API server cannot call the webhook; writing directly", "error", err)
			r.cause.Store(new(err.Error()))
			r.s.wakeAll()
		} else if failures == 0 && r.cause.Swap(nil) != nil {
			r.s.cfg.Log.Info("the API server can call the webhook again")
			r.s.wakeAll()
		}

		next := probeEvery
		if took >= lapsePatience {
			next = time.Second
		}
		if !r.doubt.wait(ctx, next) {
			return
		}
	}
}

func (r *reach) probe(ctx context.Context) error {
	o := r.s.inventory.sample()
	if o == nil || !r.s.responsible() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := r.s.nudge(ctx, o, workload.ManagerSweep, metav1.DryRunAll)
	return err
}

func (r *reach) gauge() float64 { return float64(len(r.problems())) }

func (r *reach) problems() []contract.Problem {
	if cause := r.cause.Load(); cause != nil {
		return []contract.Problem{{
			Reason:  "WebhookUnreachable",
			Message: "the API server cannot call Baton's webhook, so it refuses writes to labelled workloads, and new pods that need a guard; parking still works: " + *cause,
		}}
	}
	return nil
}
