package registration

import (
	"context"
	"log/slog"
	"math"
	"regexp"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/webhook/loop"
	"github.com/baton-k8s/baton/pkg/workload"
)

const (
	// probeInterval is how long a webhook that nobody calls may be unreachable unnoticed.
	probeInterval = time.Minute
	// After a probe that took slowProbe or more, the next comes in slowProbeInterval.
	slowProbe         = 500 * time.Millisecond
	slowProbeInterval = time.Second
	// probeTimeout outlasts the webhook's own timeout, so that the API server gives the cause.
	probeTimeout = 15 * time.Second
	// failedLatency is the latency of a call that failed.
	failedLatency = time.Duration(math.MaxInt64)
)

var callFailed = regexp.MustCompile(`failed calling webhook "[^"]*\.baton\.dev"`)

// A Prober knows whether the API server can call the webhook in good time, which
// ready pods do not show. It finds out by a dry run, which stores nothing.
type Prober struct {
	loop.Loop
	client   *kube.Client
	target   func() *workload.Object
	onChange func()
	log      *slog.Logger

	// latency is a time.Duration.
	latency atomic.Int64
	// failingSince is when the first of the probes that have failed in a row ended, or zero.
	failingSince time.Time
	// cause holds the error once probes have failed for slowProbeInterval.
	cause atomic.Pointer[string]
}

// NewProber returns a Prober. target gives it a workload to patch, or nil to skip a probe. onChange is called when Problems has changed.
func NewProber(client *kube.Client, target func() *workload.Object, onChange func(), log *slog.Logger) *Prober {
	return &Prober{Loop: loop.New(), client: client, target: target, onChange: onChange, log: log}
}

// Run probes until ctx ends.
func (p *Prober) Run(ctx context.Context) { p.Loop.Run(ctx, p.probe) }

// Latency returns how long the last probe took, or a later write that was given up on. It is very long if the call failed.
func (p *Prober) Latency() time.Duration { return time.Duration(p.latency.Load()) }

// NoteTimeout takes note of a write that the webhook may have held up, until a probe shows otherwise.
func (p *Prober) NoteTimeout(after time.Duration) {
	if after > p.Latency() {
		p.latency.Store(int64(after))
		p.Trigger()
	}
}

// NoteError is NoteTimeout for a write that failed. It ignores an error that is not about the call to Baton's webhook.
func (p *Prober) NoteError(err error) {
	if callFailed.MatchString(err.Error()) {
		p.NoteTimeout(failedLatency)
	}
}

// Unreachable reports whether probes keep failing.
func (p *Prober) Unreachable() bool { return p.cause.Load() != nil }

// Problems says why probes fail.
func (p *Prober) Problems() []contract.Problem {
	if cause := p.cause.Load(); cause != nil {
		return []contract.Problem{{
			Reason:  "WebhookUnreachable",
			Message: "the API server cannot call Baton's webhook, so it refuses writes to labelled workloads, and new pods that need a guard; parking still works: " + *cause,
		}}
	}
	return nil
}

func (p *Prober) probe(ctx context.Context, timer *loop.Timer) error {
	var err error
	if o := p.target(); o != nil {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		_, err = p.client.Workloads(o.Kind, o.Ref.Namespace).Patch(ctx, o.Ref.Name, "", []byte("{}"),
			metav1.PatchOptions{FieldManager: workload.ManagerSweep, DryRun: []string{metav1.DryRunAll}})
	}
	took := time.Since(timer.Now)
	if err != nil && callFailed.MatchString(err.Error()) {
		p.latency.Store(int64(failedLatency))
		if p.failingSince.IsZero() { // One failure proves little, as a replica may have just left the Service.
			p.failingSince = timer.Now.Add(took)
		} else if timer.Now.Sub(p.failingSince) >= slowProbeInterval && !p.Unreachable() {
			p.log.Warn("the API server cannot call the webhook; writing directly", "error", err)
			p.cause.Store(new(err.Error()))
			p.onChange()
		}
	} else {
		p.latency.Store(int64(took))
		if p.failingSince = (time.Time{}); p.cause.Swap(nil) != nil {
			p.log.Info("the API server can call the webhook again")
			p.onChange()
		}
	}
	timer.RequeueAfter(took + probeInterval)
	if p.Latency() >= slowProbe {
		timer.RequeueAfter(took + slowProbeInterval)
	}
	return nil
}
