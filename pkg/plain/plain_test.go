package plain

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"
)

func get(ctx context.Context, client *http.Client, url string) error {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url+"/path?timeout=1s", nil)
	response, err := client.Do(request)
	if err == nil {
		err = response.Body.Close()
	}
	return err
}

func second[T any](_ T, err error) error { return err }

// The errors are the libraries' own, so that a release which rewords one fails here.
func TestGosOwnWordsAreReplaced(t *testing.T) {
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	unknown, closed := httptest.NewTLSServer(nil), httptest.NewServer(nil)
	defer unknown.Close()
	closed.Close()
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	var config struct {
		Version int      `json:"version"`
		Voters  []string `json:"voters"`
		Witness bool     `json:"witness"`
		Spec    struct{} `json:"spec"`
	}
	quiet := "http://" + silent.Addr().String()
	for _, c := range []struct {
		err  error
		want string
	}{
		{get(expired, http.DefaultClient, quiet), quiet + ": no answer in time"},
		{get(t.Context(), &http.Client{Timeout: 10 * time.Millisecond}, quiet), quiet + ": no answer in time"},
		{get(t.Context(), http.DefaultClient, closed.URL), closed.URL + ": connection refused"},
		{get(t.Context(), http.DefaultClient, unknown.URL), unknown.URL + ": TLS failed: certificate signed by unknown authority"},
		{&net.OpError{Op: "dial", Net: "tcp", Err: &net.DNSError{Err: "no such host", Name: "eu.example.com", Server: "10.0.0.1:53"}}, "the name eu.example.com has no DNS record"},
		{yaml.UnmarshalStrict([]byte("version: one"), &config), "the value of version must be a whole number"},
		{yaml.UnmarshalStrict([]byte("voters: eu"), &config), "the value of voters must be a list"},
		{yaml.UnmarshalStrict([]byte("witness: maybe"), &config), "the value of witness must be true or false"},
		{yaml.UnmarshalStrict([]byte("spec: [1]"), &config), "the value of spec must be a mapping of fields"},
		{yaml.UnmarshalStrict([]byte("- a list"), &config), "the value must be a mapping of fields"},
		{yaml.UnmarshalStrict([]byte("release: 1"), &config), `unknown field "release"`},
		{yaml.UnmarshalStrict([]byte("a: b: c"), &config), "mapping values are not allowed in this context"},
		{json.Unmarshal([]byte("<html>"), &config), "it is not JSON, as '<' is out of place"},
		{second(time.ParseDuration("5")), `"5" is not a duration, such as 90s or 5m`},
		{second(strconv.Atoi("x")), `"x" is not a whole number in range`},
		{second(strconv.ParseBool("si")), `"si" is not true or false`},
		{second(time.Parse(time.RFC3339, "noon")), `"noon" is not a time such as 2027-01-31T09:00:00Z`},
		{errors.New(`failed calling webhook "a.baton.dev": Post "https://baton.baton-system.svc:443/mutate/secret?timeout=3s": EOF`),
			`failed calling webhook "a.baton.dev": https://baton.baton-system.svc:443: the data ended too soon`},
	} {
		if got := Text(c.err.Error()); got != c.want {
			t.Errorf("%q\nbecame %q\nwant   %q", c.err, got, c.want)
		}
	}
}

func TestOtherTextStaysAsItIs(t *testing.T) {
	for line := range strings.Lines(`witness.yaml: stateFile is missing
input.json: no such file or directory
the check http: answered with status 503
see https://example.com/EOF`) {
		if got := Text(line); got != line {
			t.Errorf("%q became %q", line, got)
		}
	}
}
