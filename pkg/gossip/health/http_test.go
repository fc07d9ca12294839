package health_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/pki"
)

func addSecret(t *testing.T, name string, labelled bool, data map[string]string) *corev1.Secret {
	t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: controlplane.Namespace, Name: name}, StringData: data}
	if labelled {
		secret.Labels = map[string]string{v1alpha1.CheckCredentialsLabel: "true"}
	}
	create(t, secret)
	return secret
}

const getSecrets = `{apiGroups: [""], resources: [secrets], verbs: [get]}`

// unusedURL returns a URL at which nothing listens.
func unusedURL(t *testing.T) string {
	var port host.Port
	must(t, host.Claim(&port))
	return "http://" + port.Addr()
}

func TestWhatCountsAsAFailureAndWhatAsUnreachable(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/status/{code}", func(w http.ResponseWriter, r *http.Request) {
		code, _ := strconv.Atoi(r.PathValue("code"))
		w.WriteHeader(code)
	})
	mux.HandleFunc("/eu", func(_ http.ResponseWriter, r *http.Request) {
		if got := fmt.Sprint(r.Method, r.Header); got != "GETmap[Accept-Encoding:[gzip] Baton-Cluster:[eu] Connection:[close] User-Agent:[baton]]" {
			t.Errorf("it sent %s", got)
		}
	})
	mux.HandleFunc("/endless", func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 4096))
		}
	})
	mux.HandleFunc("/wordy", func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprintf(w, `{"message": "a\n\u001b[2J%s"}`, strings.Repeat("é", 9999))
	})
	mux.Handle("/moved", http.RedirectHandler("/status/204", http.StatusFound))
	mux.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	m, dead := start(t), unusedURL(t)
	for _, tc := range []struct{ url, unreachable, want string }{
		{server.URL + "/${cluster}", "Unknown", "Pass: answered 200 OK"},
		{server.URL + "/moved", "Unknown", "Pass: answered 204"},
		{server.URL + "/status/404", "Unknown", "Fail: answered 404"},
		{server.URL + "/status/500", "Unknown", "Fail: answered 500"},
		{server.URL + "/wordy", "Unknown", "Fail: answered 500 Internal Server Error: a [2Jéé"},
		{server.URL + "/status/401", "Fail", "Unknown: answered 401"},
		{server.URL + "/status/429", "Fail", "Unknown: answered 429"},
		{server.URL + "/loop", "Fail", "Unknown: redirected more than 5 times"},
		{server.URL + "/endless", "Fail", "Unknown: the answer is larger than 256 KiB"},
		{strings.Replace(server.URL, "//", "//me:pw@", 1), "Fail", "Unknown: bad url"},
		{dead, "Unknown", "Unknown: unreachable: connection refused"},
		{dead + "/", "Fail", "Fail: unreachable: connection refused"},
	} {
		m.setOneCheck(tc.url, "failureThreshold: 1, http: {url: %q, unreachable: %s}", tc.url, tc.unreachable)
		if h := m.await(tc.url, "it="+tc.want); len(h.Checks[0].Message) > 256 {
			t.Errorf("%s gives a message of %d bytes", tc.url, len(h.Checks[0].Message))
		}
		m.RemoveGroup(tc.url)
	}
}

func TestMutualTLSAndARotatedToken(t *testing.T) {
	ca, err := pki.NewCA("probe")
	must(t, err)
	dir := filepath.Join(t.TempDir(), "tls")
	must(t, ca.Issue(dir, "127.0.0.1"))
	data := map[string]string{"token": "old"}
	for _, key := range []string{"ca.crt", "tls.crt", "tls.key"} {
		text, err := os.ReadFile(filepath.Join(dir, key))
		must(t, err)
		data[key] = string(text)
	}
	pair, err := tls.X509KeyPair([]byte(data["tls.crt"]), []byte(data["tls.key"]))
	must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer new" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	server.TLS.ClientCAs.AppendCertsFromPEM(ca.PEM)
	server.StartTLS()
	t.Cleanup(server.Close)
	data["host"] = server.Listener.Addr().String() + "\n"
	secret := addSecret(t, "probe", true, data)

	m := start(t)
	m.setOneCheck("no CA", "http: {url: %q}", server.URL)
	m.await("no CA", "it=Unknown: unreachable", "unknown authority")
	m.setOneCheck("g", "http: {url: %q, secret: probe}", server.URL)
	m.grantAsTold("g")
	m.await("g", "it=Unknown: answered 401")
	secret.StringData = map[string]string{"token": "new\r\n"}
	must(t, plane.Client.Update(t.Context(), secret))
	m.await("g", "all is well")
}

func TestCredentialsGoOnlyWhereTheirSecretSays(t *testing.T) {
	var leaks atomic.Int64
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			leaks.Add(1)
		}
	}))
	t.Cleanup(other.Close)
	redirector := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	t.Cleanup(redirector.Close)
	grant(t, getSecrets)
	addSecret(t, "unlabelled", false, map[string]string{"token": "t", "host": other.URL})
	addSecret(t, "no-host", true, map[string]string{"token": "t"})
	addSecret(t, "tls-only", true, map[string]string{"token": "t", "host": other.Listener.Addr().String()})
	addSecret(t, "redirector", true, map[string]string{"token": "t", "host": redirector.URL})

	m := start(t)
	for _, tc := range []struct{ url, secret, want string }{
		{other.URL, "absent", "it does not exist"},
		{other.URL, "unlabelled", "lacks the label baton.dev/check-credentials=true"},
		{other.URL, "no-host", "its key host does not name " + other.URL},
		{other.URL, "tls-only", "its key host does not name " + other.URL},
		{other.URL, "redirector", "its key host does not name " + other.URL},
		{redirector.URL, "redirector", "redirected to another server"},
	} {
		for _, form := range []string{"http: {url: %q, secret: %s, unreachable: Fail}", "prometheus: {url: %q, secret: %s, query: up}"} {
			check := fmt.Sprintf(form, tc.url, tc.secret)
			m.setOneCheck(check, "failureThreshold: 1, %s", check)
			m.await(check, "it=")
			until(t, "a first run", func() error {
				if history := m.history(check); history[len(history)-1].Pending {
					return fmt.Errorf("%s is pending", check)
				}
				return nil
			})
			if leaks.Load() > 0 {
				t.Fatalf("%s sent credentials to the other server", check)
			}
			m.await(check, "it=Unknown", tc.want)
			m.RemoveGroup(check)
		}
	}
}
