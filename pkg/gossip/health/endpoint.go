package health

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

const maxRedirects = 5

// A redirectError is a redirect that Baton does not follow. It says nothing about the server's health.
type redirectError string

func (r redirectError) Error() string { return string(r) }

// An endpoint is a server and the credentials for it. It sends requests to that one origin only, so no
// redirect can carry the credentials elsewhere.
type endpoint struct {
	url    *url.URL
	header http.Header
	// transport reuses no connection, so each run tests DNS and the network path again.
	transport *http.Transport
}

// newEndpoint reads the Secret on every call, so that rotating it needs no restart.
func (m *Monitor) newEndpoint(ctx context.Context, spec v1alpha1.Endpoint) (*endpoint, error) {
	u, err := url.Parse(m.expand(spec.URL))
	if err != nil {
		return nil, fmt.Errorf("bad url: %s", rootCause(err))
	}
	if u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
		return nil, errors.New("bad url: it must be http or https, with a host and no credentials")
	}
	e := &endpoint{
		url:    u,
		header: http.Header{"User-Agent": {"baton"}, "Baton-Cluster": {m.expand("${cluster}")}},
		transport: &http.Transport{
			DialContext:       (&net.Dialer{Control: m.config.Egress.Control}).DialContext,
			DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10, TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12},
		},
	}
	if spec.Secret == "" {
		return e, nil
	}
	name := m.expand(spec.Secret)
	secret, err := m.core.Secrets(m.config.Namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		err = errors.New("it does not exist")
	case apierrors.IsForbidden(err):
		// Baton has no right to Secrets by default, as its namespace holds the keys of its CAs.
		err = fmt.Errorf(`grant the ServiceAccount baton this rule: {apiGroups: [""], resources: [secrets], resourceNames: [%s], verbs: [get]}`, name)
	case err != nil:
		err = errors.New(rootCause(err))
	case !strings.EqualFold(secret.Labels[v1alpha1.CheckCredentialsLabel], "true"):
		err = fmt.Errorf("it lacks the label %s=true", v1alpha1.CheckCredentialsLabel)
	default:
		err = e.useSecret(secret.Data)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the Secret %s/%s: %w", m.config.Namespace, name, err)
	}
	return e, nil
}

func (e *endpoint) useSecret(data map[string][]byte) error {
	// A value from a file tends to end in a newline.
	value := func(key string) string { return strings.TrimSpace(strings.TrimPrefix(string(data[key]), "\ufeff")) }
	host := value("host")
	if !strings.Contains(host, "://") {
		host = "https://" + host
	}
	if allowed, err := url.Parse(host); err != nil || origin(allowed) != origin(e.url) {
		return fmt.Errorf("its key host does not name %s", origin(e.url))
	}

	switch token, user := value("token"), value("username"); {
	case token != "" && user != "":
		return errors.New("it has both token and username")
	case strings.ContainsAny(token, "\r\n"):
		return errors.New("its token has more than one line")
	case token != "":
		e.header.Set("Authorization", "Bearer "+token)
	case user != "":
		(&http.Request{Header: e.header}).SetBasicAuth(user, strings.TrimRight(string(data["password"]), "\r\n"))
	}
	config := e.transport.TLSClientConfig
	if ca := value("ca.crt"); ca != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(ca)) {
			return errors.New("its ca.crt holds no PEM certificate")
		}
	}
	if cert, key := value("tls.crt"), value("tls.key"); cert != "" || key != "" {
		pair, err := tls.X509KeyPair([]byte(cert), []byte(key))
		if err != nil {
			return fmt.Errorf("its tls.crt and tls.key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}

func origin(u *url.URL) string {
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), port)
}

func (e *endpoint) client() *http.Client {
	return &http.Client{Transport: e, CheckRedirect: func(_ *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return redirectError(fmt.Sprintf("redirected more than %d times", maxRedirects))
		}
		return nil
	}}
}

// RoundTrip adds the credentials, and limits the size of the response.
func (e *endpoint) RoundTrip(request *http.Request) (*http.Response, error) {
	if to := origin(request.URL); to != origin(e.url) {
		return nil, redirectError("redirected to another server, " + to + ", which is not followed")
	}
	request = request.Clone(request.Context())
	maps.Copy(request.Header, e.header)
	response, err := e.transport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponse)
	}
	return response, err
}
