package verdictrpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"

	"pgregory.net/rapid"

	"github.com/baton-k8s/baton/pkg/clock"
)

// gossip is a Server and the latest reports that it got.
type gossip struct {
	*Server
	reports sync.Map
}

func newGossip() *gossip {
	g := &gossip{}
	g.Server = NewServer(func(rs []contract.Report) {
		for _, r := range rs {
			g.reports.Store(r.Group, r.Seq)
		}
	})
	return g
}

func (g *gossip) heard(group string, seq uint64) func() bool {
	return func() bool { got, _ := g.reports.Load(group); return got == seq }
}

func connect(t *testing.T, h http.Handler) (*Client, context.CancelFunc) {
	t.Helper()
	srv := httptest.NewServer(h)
	c := NewClient(srv.URL, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { c.Run(ctx, func(Change) {}) })
	t.Cleanup(func() { cancel(); wg.Wait(); srv.Close() })
	return c, cancel
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !ok(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func TestAPolicyIsValidOnlyIfGossipSaysSo(t *testing.T) {
	g := newGossip()
	g.ValidatePolicy = func(_ context.Context, rego string) error {
		switch rego {
		case "good":
			return nil
		case "bad":
			return errors.New("line 1: a mistake")
		}
		panic(http.ErrAbortHandler)
	}
	c, _ := connect(t, g)
	for rego, want := range map[string]string{"good": "<nil>", "bad": "line 1: a mistake", "unanswered": "the policy was not checked"} {
		if got := fmt.Sprint(c.ValidatePolicy(t.Context(), rego)); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", rego, got, want)
		}
	}
}

func TestClientKeepsItsVerdictsUntilTheNextGossipIsSyncedThenReportsAgain(t *testing.T) {
	first, second := newGossip(), newGossip()
	var current atomic.Pointer[gossip]
	current.Store(first)
	c, stop := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current.Load().ServeHTTP(w, r) }))

	first.SetReplica(Replica{Cluster: "eu", Leader: true})
	first.Set(contract.Verdict{Name: "a", Seq: 1})
	first.Set(contract.Verdict{Name: "b", Seq: 1})
	eventually(t, "the client polls", first.Connected)
	if c.Synced() || len(c.Names()) > 0 {
		t.Fatal("the client learned from a server that is not synced")
	}
	first.MarkSynced()
	eventually(t, "the client syncs", c.Synced)
	c.Report(contract.Report{Group: "a", Seq: 1})
	eventually(t, "the report arrives", first.heard("a", 1))

	second.Set(contract.Verdict{Name: "a", Seq: 2})
	current.Store(second)
	eventually(t, "the client stops believing that it leads", func() bool { return !c.Replica().Leader })
	if g, _ := c.Verdict("a"); g.Seq != 1 || len(c.Names()) != 2 {
		t.Fatalf("verdicts changed before the new process was synced: %v %+v", c.Names(), g)
	}
	second.MarkSynced()
	eventually(t, "the report is sent again", second.heard("a", 1))
	if g, _ := c.Verdict("a"); g.Seq != 2 || len(c.Names()) != 1 {
		t.Fatalf("got %v %+v, want only a at 2", c.Names(), g)
	}
	stop()
	eventually(t, "the server sees the client go", func() bool { return !second.Connected() })
}

func TestASlowAnswerGivesNoExtraTime(t *testing.T) {
	g := newGossip()
	lease := contract.Lease{RunUntil: clock.Now().Add(time.Second), StopBy: clock.Now().Add(2 * time.Second)}
	g.Set(contract.Verdict{Name: "a", Lease: &lease})
	g.MarkSynced()
	c, _ := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.ServeHTTP(w, r) // The answer is buffered until the handler returns.
		time.Sleep(200 * time.Millisecond)
	}))
	eventually(t, "the client syncs", c.Synced)
	if got, _ := c.Verdict("a"); got.Lease.RunUntil > lease.RunUntil || got.Lease.StopBy > lease.StopBy {
		t.Fatalf("the client has %+v, later than the server's %+v", got.Lease, lease)
	}
}

func TestARenewalSendsOnlyTheLease(t *testing.T) {
	s := NewServer(nil)
	g := contract.Verdict{Name: "a", Lease: &contract.Lease{RunUntil: 1, StopBy: 2}, Remote: []contract.Remote{{Cluster: "us", Workloads: []contract.Workload{{Key: "k"}}}}}
	s.Set(g)
	s.Set(contract.Verdict{Name: "b"})
	s.MarkSynced()
	before := s.revision
	s.Set(g)
	if s.revision != before {
		t.Fatal("the same verdict counted as a change")
	}
	g.Lease = &contract.Lease{RunUntil: 13, StopBy: 14}
	s.Set(g)
	if got, want := s.changesSince(before, 10).Deltas, []delta{{Name: "a", Left: &timeLeft{3, 4}}}; !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestDeltasAddUpToTheServersState(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, c, want := NewServer(nil), NewClient("", nil), map[string]contract.Verdict{}
		s.MarkSynced()
		name := rapid.SampledFrom([]string{"a", "b", "c"})
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				g := contract.Verdict{
					Name:   name.Draw(t, "name"),
					Seq:    rapid.Uint64Max(1).Draw(t, "seq"),
					Lease:  rapid.SampledFrom([]*contract.Lease{nil, {RunUntil: -2, StopBy: -1}, {RunUntil: 3, StopBy: 4}}).Draw(t, "lease"),
					Remote: rapid.SampledFrom([][]contract.Remote{nil, {{Cluster: "us"}}, {{Cluster: "us", Workloads: []contract.Workload{{Key: "k"}}}}}).Draw(t, "remote"),
				}
				s.Set(g)
				want[g.Name] = g
			},
			"remove": func(t *rapid.T) {
				n := name.Draw(t, "name")
				s.Remove(n)
				delete(want, n)
			},
			"poll": func(t *rapid.T) {
				data, _ := json.Marshal(s.changesSince(c.position.Revision, 0))
				var a answer
				err := json.Unmarshal(data, &a)
				c.apply(a, 0)
				if err != nil || !reflect.DeepEqual(c.groups, want) {
					t.Fatalf("got %+v (%v), want %+v", c.groups, err, want)
				}
			},
		})
	})
}

func TestBadRequestsAreRefusedWithTheirCause(t *testing.T) {
	g := newGossip()
	for _, tc := range []struct{ path, body, want string }{
		{"/v2/poll", `{"revision":"x"}`, "wire version 1"},
		{pollPath, `{`, "unexpected EOF"},
		{pollPath, strings.Repeat(" ", maxPollBytes+1), "too large"},
		{reportPath, `{"epoch":"old","reports":[{"group":"a"}]}`, "earlier gossip process"},
	} {
		w := httptest.NewRecorder()
		g.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodPost, tc.path, strings.NewReader(tc.body)))
		if w.Code < 400 || !strings.Contains(w.Body.String(), tc.want) {
			t.Errorf("%.40s: got %d %q, want %q", tc.body, w.Code, w.Body, tc.want)
		}
	}
}

func TestALateReportDoesNotReplaceANewerOne(t *testing.T) {
	g := newGossip()
	for _, n := range []uint64{2, 1} {
		data, _ := json.Marshal(batch{g.epoch, "c", n, []contract.Report{{Group: "a", Seq: n}}})
		g.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, reportPath, strings.NewReader(string(data))))
	}
	if !g.heard("a", 2)() {
		t.Fatal("the older report won")
	}
}

func TestARefusedReportIsSentAgainAndATakenOneIsNot(t *testing.T) {
	g := newGossip()
	g.Set(contract.Verdict{Name: "a"})
	g.Set(contract.Verdict{Name: "b"})
	g.MarkSynced()
	var posts atomic.Int64
	c, _ := connect(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == reportPath && posts.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		g.ServeHTTP(w, r)
	}))
	eventually(t, "the client syncs", c.Synced)
	c.Report(contract.Report{Group: "a", Seq: 1})
	eventually(t, "the first report arrives", g.heard("a", 1))
	g.reports.Delete("a")
	c.Report(contract.Report{Group: "b", Seq: 1})
	eventually(t, "the second report arrives", g.heard("b", 1))
	if g.heard("a", 1)() {
		t.Fatal("a report that was taken came again")
	}
}
