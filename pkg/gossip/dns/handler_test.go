package dns_test

import (
	"net/http/httptest"
	"testing"

	"github.com/baton-k8s/baton/pkg/gossip/dns"
)

func TestTheHandlerTellsOnlyItsIDAndWhetherAGroupServes(t *testing.T) {
	handler := dns.Handler("eu", func(group string) bool { return group == "payments" })
	for _, c := range []struct {
		method, path string
		status       int
		body         string
	}{
		{"GET", "/id", 200, `{"id":"eu"}` + "\n"},
		{"HEAD", "/id", 200, `{"id":"eu"}` + "\n"}, // A real server drops the body.
		{"GET", "/active/payments", 200, "active\n"},
		{"GET", "/active/payments/?probe=1", 200, "active\n"},
		{"HEAD", "/active/payments", 200, "active\n"},
		{"GET", "/active/mail", 503, "standby\n"},
		{"GET", "/active/%3Cb%3E", 503, "standby\n"},
		{"GET", "/active/", 404, "404 page not found\n"},
		{"GET", "/active/payments/seats", 404, "404 page not found\n"},
		{"GET", "/metrics", 404, "404 page not found\n"},
		{"POST", "/active/payments", 405, "Method Not Allowed\n"},
	} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(c.method, c.path, nil))
		if w.Code != c.status || w.Body.String() != c.body || w.Header().Get("Cache-Control") != "no-store" {
			t.Errorf("%s %s: %d %q %v; want %d %q, not to be cached", c.method, c.path, w.Code, w.Body, w.Header(), c.status, c.body)
		}
	}
}
