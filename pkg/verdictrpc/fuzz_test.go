package verdictrpc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/test/allocation"
)

// bytesPerInputByte bounds what JSON costs: "{}," becomes a struct of some hundred bytes, in a slice that grows.
const bytesPerInputByte = 8 << 10

// FuzzVerdicts gives the same bytes to the server as each kind of request, and to the client as each kind of answer.
func FuzzVerdicts(f *testing.F) {
	at := time.Unix(1_800_000_000, 0).UTC()
	workloads := []contract.Workload{{Key: "CronJob/n/c", Strategy: contract.DestroyBeforeCreate, Running: true, Pods: 2, LastSlot: at}}
	verdict := contract.Verdict{
		Name: "a", Seq: 3, Actions: contract.Actions{DestroyBeforeCreate: contract.Run, CreateBeforeDestroy: contract.Yield, CreateOnly: contract.Hold},
		Rules:  contract.Rules{Namespaces: []string{"*"}, Overrides: []contract.Override{{Selector: "app in (a,b),!c", Strategy: contract.CreateOnly}}},
		Active: []string{"eu"}, DrainUntil: at, Remote: []contract.Remote{{Cluster: "us", Active: true, Workloads: workloads}},
	}
	f.Add(marshal(f, position{"e", 1}))
	f.Add(marshal(f, answer{position: position{"e", 9}, Names: []string{"a"}, Deltas: []delta{{Name: "a", Verdict: &verdict, Left: &timeLeft{time.Second, time.Minute}}}}))
	f.Add(marshal(f, answer{position: position{"e", 9}, Deltas: []delta{{Name: "a", Left: &timeLeft{math.MaxInt64, math.MinInt64}}}}))
	for _, epoch := range []string{"e", "earlier"} {
		f.Add(marshal(f, batch{Epoch: epoch, Client: "c", Serial: 1, Reports: []contract.Report{{
			Group: "a", Seq: 3, Stopped: true, Workloads: workloads, Stages: []contract.StageReport{{Done: true}}, Databases: []contract.Database{{Key: "k"}},
			Positions: []contract.Position{{Key: "k", At: at}}, Skipped: []contract.Skip{{Key: "k", At: at}}, Problems: []contract.Problem{{Reason: "R"}},
		}}}))
	}
	for _, seed := range []string{"", "null", `{"rego":"package baton"}`, `{"fault":"it does not compile"}`, `{"names":[]}`, `{"epoch":"e","reports":[{}` + strings.Repeat(",{}", 300) + "]}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		allocation.AtMost(t, 1<<20+bytesPerInputByte*len(data), func() {
			checkServer(t, data)
			checkClient(t, data)
			checkValidation(t, data)
		})
	})
}

// checkServer requires that a poll gets a refusal or the truth, and that reports count once, and only for this process.
func checkServer(t *testing.T, data []byte) {
	calls := 0
	s := NewServer(func([]contract.Report) { calls++ })
	s.epoch = "e"
	s.Set(contract.Verdict{Name: "a", Seq: 7})
	s.MarkSynced()
	ended, end := context.WithCancel(t.Context())
	end() // A poll that has nothing to learn would otherwise wait.
	post := func(path string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		s.ServeHTTP(w, httptest.NewRequestWithContext(ended, http.MethodPost, path, bytes.NewReader(data)))
		return w
	}
	var sent struct{ Epoch string }
	_ = json.NewDecoder(bytes.NewReader(data)).Decode(&sent) // The epoch stays empty if there is none.

	if w := post(pollPath); w.Code == http.StatusOK {
		var a answer
		if err := json.Unmarshal(w.Body.Bytes(), &a); err != nil || a.position != (position{s.epoch, s.revision}) || sent.Epoch != s.epoch && len(a.Deltas) != 1 {
			t.Fatalf("the poll was answered %s: %v", w.Body, err)
		}
	}
	taken := post(reportPath).Code == http.StatusOK
	post(reportPath)
	if calls > 1 || calls == 1 && !taken || taken && sent.Epoch != s.epoch {
		t.Fatalf("reports for the epoch %q were passed on %d times (taken: %t)", sent.Epoch, calls, taken)
	}
}

// checkClient requires that a bad answer removes no verdict, that no lease outlasts what the answer gave, and that
// whatever the client holds can be published and read again.
func checkClient(t *testing.T, data []byte) {
	const asked = clock.Time(time.Hour)
	c := clientOf(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) }))
	c.apply(answer{position: position{"e", 1}, Deltas: []delta{{Name: "a", Verdict: &contract.Verdict{Name: "a"}}}}, asked)
	var a answer
	if c.post(t.Context(), pollPath, c.position, &a) != nil {
		return
	}
	c.apply(a, asked)
	if a.Epoch == "" {
		if c.Current() || c.Replica().Leader || !slices.Equal(c.Names(), []string{"a"}) {
			t.Fatalf("an answer with no epoch left the groups %q and the replica %+v", c.Names(), c.Replica())
		}
		return
	}
	latest := map[string]*timeLeft{}
	for _, d := range a.Deltas {
		latest[d.Name] = d.Left
	}
	s := NewServer(nil)
	for _, name := range c.Names() {
		v, _ := c.Verdict(name)
		if left := latest[name]; left != nil && (v.Lease == nil || v.Lease.RunUntil > asked && v.Lease.RunUntil.Sub(asked) > left.Run) {
			t.Fatalf("the time left %+v gave the lease %+v", left, v.Lease)
		}
		workload.NewDesiredState(v, workload.Leader, asked) // It parses the selectors.
		v.Name = name
		s.Set(v)
	}
	s.MarkSynced()
	second := clientOf(s)
	var again answer
	if err := second.post(t.Context(), pollPath, position{}, &again); err != nil {
		t.Fatal(err)
	}
	second.apply(again, asked)
	for _, name := range c.Names() {
		want, _ := c.Verdict(name)
		got, known := second.Verdict(name)
		if want.Name, want.Lease, got.Lease = name, nil, nil; !known || !bytes.Equal(marshal(t, got), marshal(t, want)) {
			t.Fatalf("%+v came back as %+v", want, got)
		}
	}
}

// checkValidation requires that the server never hides a policy's fault, and that only a sound answer admits a policy.
func checkValidation(t *testing.T, data []byte) {
	s, w := NewServer(nil), httptest.NewRecorder()
	s.ValidatePolicy = func(context.Context, string) error { return errors.New("it is wrong") }
	s.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, validatePath, bytes.NewReader(data)))
	if w.Code == http.StatusOK && !strings.Contains(w.Body.String(), "it is wrong") {
		t.Fatalf("a faulty policy was answered %s", w.Body)
	}
	c := clientOf(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) }))
	var a policyAnswer
	if valid := json.Unmarshal(data, &a) == nil && a.Fault == ""; valid != (c.ValidatePolicy(t.Context(), "") == nil) {
		t.Fatalf("the client misjudged the answer %q", data)
	}
}

// clientOf returns a client whose requests reach a handler without a socket.
func clientOf(h http.Handler) *Client {
	c := NewClient("", slog.New(slog.DiscardHandler))
	c.http.Transport = handlerTransport{h}
	return c
}

type handlerTransport struct{ http.Handler }

func (h handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w.Result(), nil
}

func marshal[T position | answer | batch | contract.Verdict](t testing.TB, message T) []byte {
	data, err := json.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
