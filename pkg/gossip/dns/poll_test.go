package dns

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/egress"
)

func TestAPollGivesAnIDOrAStableCause(t *testing.T) {
	says := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
	}
	for name, c := range map[string]struct {
		handler   http.HandlerFunc
		id, cause string
	}{
		"Failover Manager's answer": {handler: says(`{"id":"4f6c0e1a-93b2-4a57-8a0e-0d1c2b3a4f5e"}`), id: "4f6c0e1a-93b2-4a57-8a0e-0d1c2b3a4f5e"},
		"a file saved on Windows":   {handler: says("\ufeff{\"ID\": \" eu \", \"more\": 1}\r\n"), id: "eu"},
		"no id":                     {handler: says(`{}`), cause: "has no id"},
		"a web page":                {handler: says("<html>"), cause: "not of the form"},
		"control characters":        {handler: says(`{"id":"a\nb"}`), cause: "not printable"},
		"not found":                 {handler: http.NotFound, cause: "status 404"},
		"a redirect":                {handler: http.RedirectHandler("/other", http.StatusFound).ServeHTTP, cause: "redirect (302)"},
		"a hang-up":                 {handler: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, cause: "without a valid HTTP answer"},
		"an endless answer": {cause: "over 4096 bytes", handler: func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1024))
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(c.handler)
			defer server.Close()
			wantPoll(t, strings.Replace(server.URL, "//", "//user:secret@", 1), time.Minute, c.id, c.cause)
		})
	}
}

func wantPoll(t *testing.T, url string, timeout time.Duration, id, cause string) {
	t.Helper()
	client := newClient(nil, egress.Rule{AllowLoopback: true})
	got := poll(t.Context(), client, url, timeout)
	if got.ID != id || !strings.Contains(got.Err, cause) || (got.Err == "") != (cause == "") || strings.Contains(got.Err, "secret") {
		t.Errorf("got %+v, want id %q and cause %q", got, id, cause)
	}
	if again := poll(t.Context(), client, url, timeout); again != got {
		t.Errorf("got %+v, and then %+v", got, again)
	}
}

func TestAPollThatGetsNoAnswerSaysWhy(t *testing.T) {
	stalled := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	wantPoll(t, stalled.URL, 100*time.Millisecond, "", "no answer within 100ms")
	wantPoll(t, strings.Replace(stalled.URL, "http", "https", 1), time.Minute, "", "it speaks http")
	stalled.Close()
	wantPoll(t, stalled.URL, time.Minute, "", "connection refused")

	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	untrusted.StartTLS()
	defer untrusted.Close()
	wantPoll(t, untrusted.URL, time.Minute, "", "unknown authority")
	wantPoll(t, "/id", time.Minute, "", "not an http or https URL")
}

func TestAnIDCountsAfterThresholdPollsInARowAndFailuresNeverChangeIt(t *testing.T) {
	// "!" is a failed poll, and "-" no id.
	for _, c := range []struct {
		threshold   int
		polls, want string
	}{
		{1, "a b ! a", "a b b! a"},
		{2, "! ! ! a a", "-! -! -! - a"},
		{2, "a a ! ! ! a", "- a a! a! a! a"},
		{2, "a a b a b a", "- a a a a a"},
		{2, "a a b ! b b", "- a a a! a b"},
		{3, "a a a b b b", "- - a a a b"},
	} {
		var counted debouncer
		var got []string
		for _, p := range strings.Fields(c.polls) {
			polled := Answer{ID: p}
			if p == "!" {
				polled = Answer{Err: p}
			}
			counted.add(polled, c.threshold)
			got = append(got, max(counted.answer.ID, "-")+counted.answer.Err)
		}
		if !slices.Equal(got, strings.Fields(c.want)) {
			t.Errorf("threshold %d, polls %q: got %v, want %s", c.threshold, c.polls, got, c.want)
		}
	}
}
