// Command webhook enforces gossip's verdicts in one cluster: it serves
// admission, and reconciles the workloads that exist already.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
	_ "time/tzdata" // CronJobs name time zones, and the image has no other copy.

	"github.com/baton-k8s/baton/pkg/keepalive"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	ctrladmission "sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/egress"
	"github.com/baton-k8s/baton/pkg/plain"
	"github.com/baton-k8s/baton/pkg/verdictrpc"
	"github.com/baton-k8s/baton/pkg/webhook/admission"
	"github.com/baton-k8s/baton/pkg/webhook/kube"
)

type options struct {
	kubeconfig, namespace, replica string
	listen, certDir                string
	gossip, metricsListen          string
	shutdownDelay                  time.Duration
	egress                         egress.Rule
}

func main() {
	var o options
	flags := flag.NewFlagSet("webhook", flag.ExitOnError)
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "kubeconfig `file`; default: the pod's ServiceAccount")
	flags.StringVar(&o.namespace, "namespace", "baton-system", "Baton's own namespace")
	flags.StringVar(&o.replica, "replica", "", "this replica's `name`, the same as its gossip's (required)")
	flags.StringVar(&o.listen, "listen", ":10250", "`address` for admission requests")
	flags.StringVar(&o.certDir, "cert-dir", "", "`directory` with tls.crt and tls.key, reloaded when they change (required)")
	flags.StringVar(&o.gossip, "gossip", "http://127.0.0.1:7947", "`URL` at which this replica's gossip gives verdicts")
	flags.StringVar(&o.metricsListen, "metrics-listen", ":8082", "`address` for /metrics, /readyz and /livez")
	flags.DurationVar(&o.shutdownDelay, "shutdown-delay", 5*time.Second, "how long to serve on, unready, after SIGTERM, while the Service drops this replica")
	flags.BoolVar(&o.egress.AllowLoopback, "allow-loopback", false, "admit groups whose URLs name this pod's loopback, and read databases' positions there")
	_ = flags.Parse(os.Args[1:]) // It exits on an error.
	if o.replica == "" || o.certDir == "" || flags.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "webhook needs --replica and --cert-dir, and takes no arguments; see --help")
		os.Exit(2)
	}

	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50) // Nearly all of the heap is a cache that stays, and garbage comes only in bursts.
	}
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	slog.SetDefault(log) // net/http logs through the default logger.
	klog.SetSlogLogger(log)
	ctrllog.SetLogger(logr.FromSlogHandler(log.Handler()))
	if err := run(o, log); err != nil {
		log.Error("stopping", "error", plain.Text(err.Error()))
		os.Exit(1)
	}
}

func run(o options, log *slog.Logger) error {
	host, portText, _ := net.SplitHostPort(o.listen)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		return fmt.Errorf("--listen is %q, and must be host:port or :port", o.listen)
	}
	if err := keepalive.Enable(); err != nil {
		return err
	}
	cluster, err := clientcmd.BuildConfigFromFlags("", o.kubeconfig)
	if err != nil {
		return err
	}
	client, err := kube.NewClient(cluster, o.namespace)
	if err != nil {
		return err
	}

	terminating, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	serving, cancel := context.WithCancel(context.Background())
	defer cancel()
	context.AfterFunc(terminating, func() { time.AfterFunc(o.shutdownDelay, cancel) })
	group, ctx := errgroup.WithContext(serving)

	metrics := prometheus.NewRegistry()
	metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), certificateExpiry(o.certDir))
	gossip := verdictrpc.NewClient(o.gossip, log)
	enforcer := newEnforcer(ctx, client, gossip, o.replica, o.egress, metrics, log)
	server := webhook.NewServer(webhook.Options{Host: host, Port: int(port), CertDir: o.certDir})
	enforcer.mutator.Register(server)
	server.Register("/validate", admission.Serve(admission.Validator{Policy: gossip.ValidatePolicy, API: client.Metadata, Egress: o.egress}))
	server.Register("/orders", admission.Serve(ctrladmission.HandlerFunc(admission.RecordOrderer)))
	server.Register("/steps", admission.Serve(admission.StepCopier{Jobs: client.BatchV1()}))
	server.Register("/own-writes", admission.Serve(admission.WriteNarrower{Kind: enforcer.cache.Kind}))
	server.Register("/labels", admission.Serve(admission.LabelWarner{Cache: enforcer.cache}))

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.Gatherers{metrics, ctrlmetrics.Registry}, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	var listening atomic.Bool
	started := func(r *http.Request) (err error) {
		if !listening.Load() { // Each check costs a TLS handshake, and the process ends if the server does.
			err = server.StartedChecker()(r)
			listening.Store(err == nil)
		}
		return err
	}
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := errors.Join(context.Cause(terminating), enforcer.ready(), started(r)); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	probes := &http.Server{Addr: o.metricsListen, Handler: mux, ReadHeaderTimeout: 10 * time.Second}

	group.Go(func() error { enforcer.run(ctx); return nil })
	group.Go(func() error { return server.Start(ctx) })
	group.Go(func() error { <-ctx.Done(); return probes.Close() })
	group.Go(func() error {
		if err := probes.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}
