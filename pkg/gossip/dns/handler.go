// Package dns connects Baton to DNS failover, in both directions.
//
// [Handler] lets traffic follow Baton: a health check on /active/<group> passes
// only where the group is serving. [Follower] lets Baton follow DNS: it polls a
// URL that leads to some cluster's /id, and reports which cluster answers.
package dns

import (
	"encoding/json"
	"io"
	"net/http"
)

// idResponse is the body of /id. Failover Manager serves and reads the same format.
type idResponse struct {
	ID string `json:"id"`
}

// Handler serves GET and HEAD for two paths, and is safe to expose.
//
// /id answers {"id":id}. /active/<group> answers 200 if serving says so, and
// otherwise 503, so a group that does not exist looks like a standby.
// serving is called concurrently, with whatever name the client sent.
func Handler(id string, serving func(group string) bool) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /id", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(idResponse{id})
	})
	active := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		if serving(r.PathValue("group")) {
			_, _ = io.WriteString(w, "active\n")
			return
		}
		// The body must not contain "active", as some health checks search it.
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, "standby\n")
	}
	mux.HandleFunc("GET /active/{group}", active)
	mux.HandleFunc("GET /active/{group}/{$}", active)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		mux.ServeHTTP(w, r)
	})
}
