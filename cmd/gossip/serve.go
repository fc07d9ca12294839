package main

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"

	"github.com/baton-k8s/baton/pkg/view/page"
)

// An endpoint is an HTTP listener. It is disabled if its address is empty.
type endpoint struct {
	address string
	handler http.Handler
}

func (e endpoint) server() *http.Server {
	return &http.Server{Addr: e.address, Handler: e.handler, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute}
}

// servePage serves the status page. It only logs a failure, because a member must keep voting without it.
func servePage(log *slog.Logger, address string, source page.Source) (stop func()) {
	server := endpoint{address, page.Handler(address, source)}.server()
	if address != "" {
		go func() {
			if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
				log.Error("cannot serve the status page", "error", err)
			}
		}()
	}
	return func() { _ = server.Close() }
}

// serve serves the endpoints for as long as run runs.
func serve(ctx context.Context, run func(context.Context) error, endpoints ...endpoint) error {
	tasks, ctx := errgroup.WithContext(ctx)
	var servers []*http.Server
	for _, e := range endpoints {
		if e.address == "" {
			continue
		}
		server := e.server()
		servers = append(servers, server)
		tasks.Go(func() error {
			if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
	}
	tasks.Go(func() error {
		err := run(ctx)
		for _, server := range servers {
			err = errors.Join(err, server.Close())
		}
		return err
	})
	return tasks.Wait()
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
