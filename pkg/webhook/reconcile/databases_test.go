package reconcile

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/baton-k8s/baton/pkg/egress"
)

func TestNoPositionIsReadFromLoopback(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the page was asked for") }))
	defer server.Close()
	response, err := New(Config{}).positionClient.Get(server.URL)
	if err == nil {
		_ = response.Body.Close()
	}
	if !errors.As(err, new(egress.RefusedError)) {
		t.Errorf("got %v, want a refusal", err)
	}
}
