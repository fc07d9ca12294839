// Package page serves the read-only status page, from one replica's memory.
//
// The server renders the whole page (model.go, draw.go), and escapes users' text.
// The script in the page only fetches it again, and shows a warning when that fails.
// The package also draws the printable report of a drill (drill.go).
package page

import (
	"embed"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/view"
)

//go:embed page.css page.js
var files embed.FS

const contentPolicy = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'"

// Source returns the Fleet, which may be nil, and the groups, with their present status.
type Source func() (*v1alpha1.Fleet, []v1alpha1.FailoverGroup)

// Handler serves the page. listen is the address that it is served at.
func Handler(listen string, source Source) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /page.css", http.FileServerFS(files))
	mux.Handle("GET /page.js", http.FileServerFS(files))
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		fleet, groups := source()
		_ = newModel(view.New(fleet, groups, time.Now()), time.Now()).draw().Render(w) // It fails only if the browser has hung up.
	})
	host, _, _ := net.SplitHostPort(listen)
	onLoopback := isLoopback(host)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// This prevents DNS rebinding, by which any web site could read the page through an open port-forward.
		if onLoopback && !isLoopback((&url.URL{Host: r.Host}).Hostname()) {
			http.Error(w, "this page listens on loopback, so open it as localhost", http.StatusMisdirectedRequest)
			return
		}
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
