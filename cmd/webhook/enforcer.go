package main

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/baton-k8s/baton/pkg/egress"
	"github.com/baton-k8s/baton/pkg/verdictrpc"
	"github.com/baton-k8s/baton/pkg/webhook/admission"
	"github.com/baton-k8s/baton/pkg/webhook/cache"
	"github.com/baton-k8s/baton/pkg/webhook/guards"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
	"github.com/baton-k8s/baton/pkg/webhook/reconcile"
	"github.com/baton-k8s/baton/pkg/webhook/registration"
	"github.com/baton-k8s/baton/pkg/webhook/rehearsal"
	"github.com/baton-k8s/baton/pkg/webhook/verdicts"
	"github.com/baton-k8s/baton/pkg/webhook/writer"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
)

// An enforcer connects the parts of the process. It alone knows whose work queue each change goes to.
type enforcer struct {
	client     *kube.Client
	verdicts   *verdicts.Tracker
	cache      *cache.Cache
	registrar  *registration.Registrar
	prober     *registration.Prober
	guards     *guards.Controller
	rehearsals *rehearsal.Controller
	reconciler *reconcile.Reconciler
	mutator    admission.Mutator
	started    atomic.Bool
}

// newEnforcer builds the parts. None of them calls back before run.
func newEnforcer(ctx context.Context, client *kube.Client, gossip *verdictrpc.Client, replica string, rule egress.Rule, metrics prometheus.Registerer, log *slog.Logger) *enforcer {
	e := &enforcer{client: client}
	e.verdicts = verdicts.New(verdicts.Config{
		Gossip: gossip, Client: client, Replica: replica,
		OnGroups: e.onGroups,
		OnLeases: func(groups ...string) { e.reconciler.EnqueueLeases(groups...) },
		OnAll:    func() { e.onAllGroups(); e.registrar.Trigger(); e.prober.Trigger() },
	})
	e.cache = cache.New(ctx, cache.Config{
		Client: client, Log: log,
		MustStop: func(o *workload.Object) bool { return e.verdicts.Desired(o.Group).MustStop(o) },
		OnGroups: e.onGroups, OnPods: e.onPods, OnQuota: e.onQuota,
		OnRehearsalPods: func() { e.rehearsals.Trigger() },
		OnNamespaces:    func() { e.registrar.Trigger(); e.prober.Trigger() },
		OnKinds:         func() { e.registrar.Trigger(); e.onAllGroups() },
	})

	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	writer := writer.New(client, e.cache, events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "baton", Host: replica}), metrics, log)

	e.prober = registration.NewProber(client, e.probeTarget, e.onAllGroups, log)
	promauto.With(metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "baton_webhook_unreachable",
		Help: "1 while this replica finds that the API server cannot call the webhook.",
	}, func() float64 { return float64(len(e.prober.Problems())) })
	e.registrar = registration.New(registration.Config{
		Client: client, Cache: e.cache, IsLeader: e.verdicts.IsLeader,
		OnConfiguration: e.prober.Trigger, OnProblem: e.onAllGroups, OnParkRefused: func() { e.guards.Trigger() },
	})
	e.rehearsals = rehearsal.New(rehearsal.Config{
		Client: client, Cache: e.cache, Writer: writer, Verdicts: e.verdicts, Replica: replica, Owners: e.registrar.OwnerReferences,
		Sidecar:  func(namespace string) (inject.SidecarConfig, error) { return e.guards.SidecarConfig(namespace) },
		OnStatus: func(groups ...string) { e.reconciler.Enqueue(groups...) }, OnTrial: func() { e.guards.Trigger() },
	})
	e.guards = guards.New(guards.Config{
		Client: client, Cache: e.cache, Writer: writer, Verdicts: e.verdicts, Registrar: e.registrar, Rehearsals: e.rehearsals, Log: log, Replica: replica,
		GuardKey: func() string { return gossip.Replica().GuardKey }, WebhookUnreachable: e.prober.Unreachable, Report: gossip.Report,
		OnStatus: func(groups ...string) { e.reconciler.Enqueue(groups...) },
	})
	e.reconciler = reconcile.New(reconcile.Config{
		Client: client, Cache: e.cache, Writer: writer, Verdicts: e.verdicts, Registrar: e.registrar, Prober: e.prober, Metrics: metrics, Log: log,
		GuardStatus: e.guards.Status, Rehearsal: e.rehearsals.Status, Report: gossip.Report, Egress: rule,
	})
	e.mutator = admission.Mutator{
		Ready: e.ready, Verdicts: e.verdicts, Cache: e.cache, Guards: e.guards, FromAPIServer: e.registrar.FromAPIServer, Rewrite: writer.Rewrite,
	}
	return e
}

// run fills the caches and then enforces the verdicts, until ctx ends.
func (e *enforcer) run(ctx context.Context) {
	go e.verdicts.Run(ctx)
	e.client.Start(ctx)
	if !waitForSync(ctx, e.client.HasSynced) {
		return
	}
	go e.cache.Run(ctx)
	if !waitForSync(ctx, e.verdicts.HasSynced) || !waitForSync(ctx, e.cache.HasSynced) || e.guards.EnsureAllowances(ctx) != nil {
		return
	}
	e.started.Store(true)
	go e.registrar.Run(ctx)
	go e.prober.Run(ctx)
	go e.guards.Run(ctx)
	go e.rehearsals.Run(ctx)
	e.reconciler.Run(ctx)
}

// waitForSync returns false if ctx ends first.
func waitForSync(ctx context.Context, hasSynced func() bool) bool {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) { return hasSynced(), nil }) == nil
}

// ready returns nil once the verdicts and the caches have been complete.
func (e *enforcer) ready() error {
	switch {
	case e.started.Load():
		return nil
	case !e.verdicts.HasSynced():
		return errors.New("Baton is still starting; try again") //nolint:staticcheck // Baton is a name.
	}
	return errors.New("the workloads have not been read from the API server yet")
}

// probeTarget returns nil unless this replica leads, as only the leader's writes depend on the probes.
func (e *enforcer) probeTarget() *workload.Object {
	if !e.verdicts.IsLeader() {
		return nil
	}
	return e.cache.AnyWorkload()
}

func (e *enforcer) onGroups(groups ...string) {
	if len(groups) > 0 {
		e.reconciler.Enqueue(groups...)
		e.guards.Trigger()
		e.rehearsals.Trigger()
	}
}

func (e *enforcer) onPods(groups ...string) {
	if len(groups) > 0 {
		e.reconciler.EnqueueIfStopping(groups...)
		e.guards.Trigger()
	}
}

func (e *enforcer) onAllGroups() {
	e.reconciler.EnqueueAll()
	e.guards.Trigger()
	e.rehearsals.Trigger()
}

func (e *enforcer) onQuota(namespace string) {
	if e.registrar.InScope(namespace) {
		e.guards.Trigger()
		e.rehearsals.Trigger()
	}
}
