package health_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/egress"
	"github.com/baton-k8s/baton/pkg/gossip/health"
	"github.com/baton-k8s/baton/pkg/policy"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
)

// plane has no controllers, so nodes and pods are as the tests write them.
var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	policy.ServeIfWorker()
	os.Exit(controlplane.Run(m, &plane, controlplane.Options{RBAC: true}))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// quick holds the fields that make a check run often and wait long enough for a loaded machine.
const quick = "interval: 100ms, timeout: 1m"

// noDefaults, in a list of checks, turns off the default ones.
const noDefaults = "{name: apiserver, disabled: true}, {name: nodes, disabled: true}, {name: pods, disabled: true}"

// monitor is a running Monitor of cluster eu, under Baton's own RBAC.
type monitor struct {
	*health.Monitor
	t        *testing.T
	policies *policy.Registry

	mu       sync.Mutex
	reported map[string][]placement.Health
	// requests holds each request to the API server.
	requests []string
}

type transport func(*http.Request) (*http.Response, error)

func (f transport) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// setPolicy makes source the only policy. If it does not compile, the health of its groups says so.
func (m *monitor) setPolicy(name, source string) {
	m.policies.SetSources(map[string]string{name: source})
	m.policies.Compile(m.t.Context(), name)
	m.ReevaluatePolicy(name)
}

func start(t *testing.T) *monitor { return startWith(t, plane.BatonConfig) }

func startWith(t *testing.T, config *rest.Config) *monitor {
	t.Helper()
	workers := policy.NewWorkers(0)
	t.Cleanup(workers.Close)
	m := &monitor{t: t, policies: policy.NewRegistry(workers), reported: map[string][]placement.Health{}}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport(func(r *http.Request) (*http.Response, error) {
			m.mu.Lock()
			m.requests = append(m.requests, r.URL.RequestURI())
			m.mu.Unlock()
			return next.RoundTrip(r)
		})
	})
	var err error
	m.Monitor, err = health.NewMonitor(health.Config{
		Cluster: "eu", Namespace: controlplane.Namespace, REST: config, Policies: m.policies, Logger: slog.New(slog.DiscardHandler),
		Egress: egress.Rule{AllowLoopback: true},
		OnChange: func(group string, h placement.Health) {
			m.mu.Lock()
			defer m.mu.Unlock()
			m.reported[group] = append(m.reported[group], h)
		},
	})
	must(t, err)
	done := make(chan error)
	go func() { done <- m.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-done) })
	return m
}

// set gives the Monitor a group whose spec has these fields, in YAML's flow style.
func (m *monitor) set(name, fields string, args ...any) {
	m.t.Helper()
	group := &v1alpha1.FailoverGroup{}
	group.Name = name
	must(m.t, yaml.UnmarshalStrict([]byte("{"+fmt.Sprintf(fields, args...)+"}"), &group.Spec))
	m.SetGroup(group)
}

// setOneCheck gives the Monitor a group with one quick check, whose name is "it".
func (m *monitor) setOneCheck(name, fields string, args ...any) {
	m.t.Helper()
	m.set(name, "checks: [%s, {name: it, %s, %s}]", noDefaults, quick, fmt.Sprintf(fields, args...))
}

func (m *monitor) history(group string) []placement.Health {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.reported[group])
}

func (m *monitor) requested() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// describe writes a health as "unhealthy: a; unfit: b; | name=Result: message; ...".
func describe(h placement.Health) string {
	var text strings.Builder
	for _, message := range h.Unhealthy {
		text.WriteString("unhealthy: " + message + "; ")
	}
	for _, message := range h.Unfit {
		text.WriteString("unfit: " + message + "; ")
	}
	if text.Len() == 0 {
		text.WriteString("all is well ")
	}
	text.WriteString("|")
	for _, c := range h.Checks {
		fmt.Fprintf(&text, " %s=%s: %s;", c.Name, c.Result, c.Message)
	}
	return text.String()
}

// await waits until the description of the group's health holds every part.
func (m *monitor) await(group string, parts ...string) (h placement.Health) {
	m.t.Helper()
	until(m.t, fmt.Sprintf("%s to show %q", group, parts), func() error {
		history := m.history(group)
		if len(history) == 0 {
			return fmt.Errorf("it has no health yet")
		}
		h = history[len(history)-1]
		if slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(describe(h), part) }) {
			return fmt.Errorf("it shows %s", describe(h))
		}
		return nil
	})
	return h
}

func (m *monitor) neverUnhealthy(group string) {
	m.t.Helper()
	for _, h := range m.history(group) {
		if len(h.Unhealthy) > 0 {
			m.t.Errorf("%s was unhealthy: %s", group, describe(h))
		}
	}
}

func until(t *testing.T, what string, condition func() error) {
	t.Helper()
	must(t, host.Wait(t.Context(), what, func(context.Context) error { return condition() }))
}

// app is a user's probe service.
type app struct {
	*httptest.Server
	hits   atomic.Int64
	status atomic.Int64
}

// newApp answers with its status, and a body that differs every time.
func newApp(t *testing.T) *app {
	a := &app{}
	a.status.Store(http.StatusOK)
	a.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		n := a.hits.Add(1)
		w.WriteHeader(int(a.status.Load()))
		fmt.Fprintf(w, `{"message": "backlog is %d", "backlog": %[1]d}`, n)
	}))
	t.Cleanup(a.Close)
	return a
}

// awaitHits waits for n more requests. It is how tests let time pass.
func (a *app) awaitHits(t *testing.T, n int64) {
	t.Helper()
	want := a.hits.Load() + n
	until(t, "more runs", func() error {
		if got := a.hits.Load(); got < want {
			return fmt.Errorf("%d to go", want-got)
		}
		return nil
	})
}
