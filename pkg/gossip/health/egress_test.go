package health

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// A check that Baton refuses to run must neither pass nor fail: one would be a false report, and the other would move the group.
func TestACheckOfLoopbackIsUnknownAndSendsNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked", r.Host) }))
	defer server.Close()
	var m Monitor
	for _, url := range []string{server.URL, strings.Replace(server.URL, "127.0.0.1", "localhost", 1)} {
		endpoint := v1alpha1.Endpoint{URL: url}
		for _, spec := range []v1alpha1.Probe{
			{HTTP: &v1alpha1.HTTPCheck{Endpoint: endpoint, Unreachable: Fail}},
			{Prometheus: &v1alpha1.PrometheusCheck{Endpoint: endpoint, Query: "up"}},
		} {
			kind, probe := m.newProbe(spec)
			if s := probe(t.Context()); s.result != Unknown || s.message != loopbackRefused {
				t.Errorf("the %s check of %s gave %s: %s", kind, url, s.result, s.message)
			}
		}
	}
}

const loopbackRefused = "Baton does not connect to its own pod's loopback, unless it runs with --allow-loopback"

// The first connection skips the rule, as if the name had led to an allowed address until the redirect.
func TestTheConnectionForARedirectIsJudgedToo(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.Redirect(w, r, "/next", http.StatusFound)
	}))
	defer server.Close()
	e, err := new(Monitor).newEndpoint(t.Context(), v1alpha1.Endpoint{URL: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	judged := e.transport.DialContext
	e.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if requests.Load() == 0 {
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		return judged(ctx, network, address)
	}
	response, err := e.client().Get(server.URL)
	if err == nil {
		_ = response.Body.Close()
	}
	if err == nil || rootCause(err) != loopbackRefused || requests.Load() != 1 {
		t.Errorf("after %d requests, got %v", requests.Load(), err)
	}
}
