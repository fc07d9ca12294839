package health_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"k8s.io/client-go/rest"
)

// The real API server answers everything but /readyz, so nodes would fail if they counted.
func TestAFailingSubcheckIsNamedAndMakesNodesUnknown(t *testing.T) {
	target, err := url.Parse(plane.BatonConfig.Host)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(plane.BatonConfig)
	must(t, err)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {}
	mux := http.NewServeMux()
	mux.Handle("/", proxy)
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprint(w, "[+]ping ok\n[-]etcd failed: reason withheld\n[+]log ok\nreadyz check failed\n")
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	m, clock := startWith(t, &rest.Config{Host: server.URL}), newApp(t)
	m.set("g", "checks: [{name: apiserver, apiserver: {}, failureThreshold: 1, %s}]", quick)
	m.await("g", "apiserver=Fail")
	m.set("g", "checks: [{name: apiserver, apiserver: {}, failureThreshold: 1, %s}, {name: nodes, nodes: {}, %[1]s}]", quick)
	m.await("g", "unfit: check apiserver failed: /readyz fails on etcd;", "nodes=Unknown: the API server is not ready")
	m.setOneCheck("nodes alone", "nodes: {}")
	m.await("nodes alone", "it=Fail")
	m.setOneCheck("clock", "http: {url: %q}", clock.URL)
	clock.awaitHits(t, 3)
	m.neverUnhealthy("g")
}
