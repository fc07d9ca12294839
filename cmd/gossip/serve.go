package main

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/baton-k8s/baton/pkg/view/page"
)

// An endpoint is an HTTP listener. It is disabled if its address is empty.
type endpoint struct {
	address string
	handler http.Handler
}

// serve calls fail if the listener stops. Otherwise it lasts as long as the process.
func (e endpoint) serve(fail func(error)) {
	if e.address != "" {
		server := &http.Server{Addr: e.address, Handler: e.handler, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute}
		go func() { fail(server.ListenAndServe()) }()
	}
}

// servePage serves the status page. It only logs a failure, because a member must keep voting without it.
func servePage(log *slog.Logger, address string, source page.Source) {
	endpoint{address, page.Handler(address, source)}.serve(func(err error) { log.Error("cannot serve the status page", "error", err) })
}

// serve serves the endpoints and calls run, which it stops if one of them fails.
func serve(ctx context.Context, run func(context.Context) error, endpoints ...endpoint) error {
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for _, e := range endpoints {
		e.serve(fail)
	}
	err := run(running)
	if ctx.Err() != nil {
		return err
	}
	return cmp.Or(context.Cause(running), err)
}

func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// probeHandler serves /readyz and /livez. The liveness probe calls ready too and ignores its result, so that
// the probe times out if the process is deadlocked.
func probeHandler(ready func() error) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", func(http.ResponseWriter, *http.Request) { _ = ready() })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
	return mux
}

func metricsHandler(ready func() error, metrics prometheus.Gatherer) http.Handler {
	mux := probeHandler(ready)
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	return mux
}
