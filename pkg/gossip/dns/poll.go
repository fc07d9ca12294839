package dns

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/baton-k8s/baton/pkg/egress"
)

const (
	maxBody    = 4 << 10
	maxHeaders = 64 << 10
	maxID      = 253
)

// newClient returns a client that resolves the name and connects again for each request. A reused connection,
// or a proxy's, would keep reaching the old address after the record changes.
func newClient(resolver *net.Resolver, rule egress.Rule) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			DialContext:            (&net.Dialer{Resolver: resolver, Control: rule.Control}).DialContext,
			DisableKeepAlives:      true,
			MaxResponseHeaderBytes: maxHeaders,
		},
		// The cluster that a redirect leads to is not the one that DNS chose.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// poll asks url for its id, and returns either the id or the cause of the failure. The same failure always
// has the same text, which never quotes the server.
func poll(ctx context.Context, client *http.Client, url string, timeout time.Duration) Answer {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return Answer{Err: "the URL is not an http or https URL"}
	}
	request.Header.Set("Cache-Control", "no-cache")
	request.Header.Set("User-Agent", "baton")
	host := request.URL.Host
	response, err := client.Do(request)
	if err != nil {
		return Answer{Err: host + ": " + describeError(err, timeout)}
	}
	defer func() { _ = response.Body.Close() }()
	if code := response.StatusCode; code/100 == 3 {
		return Answer{Err: fmt.Sprintf("%s: answered with a redirect (%d), which is not followed; give the final URL", host, code)}
	} else if code != http.StatusOK {
		return Answer{Err: fmt.Sprintf("%s: answered with status %d", host, code)}
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	if err != nil {
		return Answer{Err: host + ": " + describeError(err, timeout)}
	}
	id, err := parseID(body)
	if err != nil {
		return Answer{Err: host + ": " + err.Error()}
	}
	return Answer{ID: id}
}

func parseID(body []byte) (string, error) {
	if len(body) > maxBody {
		return "", fmt.Errorf("the answer is over %d bytes", maxBody)
	}
	var answer idResponse
	if json.Unmarshal(bytes.TrimPrefix(body, []byte("\ufeff")), &answer) != nil {
		return "", errors.New(`the answer is not of the form {"id":"..."}; the URL must lead to /id`)
	}
	id := strings.TrimSpace(answer.ID)
	if id == "" {
		return "", errors.New("the answer has no id; the URL must lead to /id")
	}
	if len(id) > maxID || strings.ContainsFunc(id, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return "", fmt.Errorf("the id is not printable text of up to %d bytes", maxID)
	}
	return id, nil
}

// describeError describes a transport error without ports, addresses or times, which would differ on each
// poll.
func describeError(err error, timeout time.Duration) string {
	if refused, ok := errors.AsType[egress.RefusedError](err); ok {
		return refused.Error()
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		if lookup.IsNotFound {
			return "the name has no DNS record"
		}
		return "the DNS lookup failed"
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer within " + timeout.String()
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	switch {
	case errors.As(err, &x509.UnknownAuthorityError{}):
		return "its certificate is signed by an unknown authority"
	case errors.As(err, &x509.HostnameError{}):
		return "its certificate is for another name"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "its certificate has expired or is otherwise invalid"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "it speaks http, and the URL says https"
	}
	return "the connection ended without a valid HTTP answer"
}
