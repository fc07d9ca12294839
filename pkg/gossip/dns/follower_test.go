package dns_test

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/test/nameserver"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/egress"
	"github.com/baton-k8s/baton/pkg/gossip/dns"
)

const testTimeout = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serveID(t *testing.T, id, address string) *httptest.Server {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Skipf("this machine has no second loopback address: %v", err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: dns.Handler(id, nil)}}
	server.Start()
	t.Cleanup(server.Close)
	return server
}

// follow runs a Follower. The function that it returns asserts what the next change is.
func follow(t *testing.T, resolver *net.Resolver, rule egress.Rule) (*dns.Follower, func(string, dns.Answer)) {
	type change struct {
		group  string
		answer dns.Answer
	}
	changes := make(chan change, 100)
	f := dns.NewFollower(dns.Config{
		Resolver: resolver, Egress: rule, Logger: slog.New(slog.DiscardHandler),
		OnChange: func(group string, a dns.Answer) { changes <- change{group, a} },
	})
	done := make(chan error)
	go func() { done <- f.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-done) })
	return f, func(group string, want dns.Answer) {
		t.Helper()
		select {
		case got := <-changes:
			if got != (change{group, want}) {
				t.Fatalf("got %+v, want %s %+v", got, group, want)
			}
		case <-time.After(testTimeout):
			t.Fatalf("no change; want %s %+v", group, want)
		}
	}
}

func spec(url string) *v1alpha1.FollowDNS {
	return &v1alpha1.FollowDNS{URL: url + "/id", Threshold: 2, Interval: &metav1.Duration{Duration: 10 * time.Millisecond}, Timeout: &metav1.Duration{Duration: testTimeout}}
}

// The DNS server is on loopback too, so this also shows that the rule leaves lookups alone.
func TestANameThatLeadsToLoopbackIsNotPolled(t *testing.T) {
	_, port, _ := net.SplitHostPort(serveID(t, "eu", "127.0.0.1:0").Listener.Addr().String())
	names := nameserver.Start(t)
	names.Set("app.example.test", "127.0.0.1")
	f, want := follow(t, names.Resolver(), egress.Rule{})
	name := "app.example.test.:" + port
	f.Set("payments", spec("http://"+name))
	want("payments", dns.Answer{Err: name + ": Baton does not connect to its own pod's loopback, unless it runs with --allow-loopback"})
}

func TestTheAnswerFollowsARecordThatMovesWhileTheOldClusterIsStillUp(t *testing.T) {
	_, port, _ := net.SplitHostPort(serveID(t, "eu", "127.0.0.1:0").Listener.Addr().String())
	serveID(t, "us", "127.0.0.2:"+port)
	names := nameserver.Start(t)
	f, want := follow(t, names.Resolver(), egress.Rule{AllowLoopback: true})
	name := "app.example.test.:" + port
	missing := name + ": the name has no DNS record"

	f.Set("payments", spec("http://"+name))
	want("payments", dns.Answer{Err: missing})
	names.Set("app.example.test", "127.0.0.1")
	want("payments", dns.Answer{})
	want("payments", dns.Answer{ID: "eu"})
	names.Set("app.example.test", "127.0.0.2")
	want("payments", dns.Answer{ID: "us"})
	names.Set("app.example.test", "")
	want("payments", dns.Answer{ID: "us", Err: missing})
	names.Set("app.example.test", "127.0.0.1")
	want("payments", dns.Answer{ID: "us"})
	want("payments", dns.Answer{ID: "eu"})
}

func TestOnlyANewURLOrAStopForgetsTheAnswer(t *testing.T) {
	eu, us := serveID(t, "eu", "127.0.0.1:0"), serveID(t, "us", "127.0.0.1:0")
	f, want := follow(t, nil, egress.Rule{AllowLoopback: true})
	f.Set("payments", spec(eu.URL))
	want("payments", dns.Answer{ID: "eu"})

	stricter := spec(eu.URL)
	stricter.Threshold = 5
	f.Set("payments", stricter)
	f.Set("mail", spec(us.URL))
	want("mail", dns.Answer{ID: "us"})

	f.Set("payments", spec(us.URL))
	want("payments", dns.Answer{})
	want("payments", dns.Answer{ID: "us"})

	f.Set("payments", nil)
	f.Set("payments", spec(us.URL))
	want("payments", dns.Answer{ID: "us"})
}

func TestAHangingPollHoldsUpNoOtherGroupAndEndsWhenItsGroupIsStopped(t *testing.T) {
	polled := make(chan context.Context, 1)
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		polled <- r.Context()
		<-r.Context().Done()
	}))
	t.Cleanup(hanging.Close)
	f, want := follow(t, nil, egress.Rule{AllowLoopback: true})
	slow := spec(hanging.URL)
	slow.Timeout.Duration = time.Hour
	f.Set("slow", slow)
	request := <-polled
	f.Set("mail", spec(serveID(t, "eu", "127.0.0.1:0").URL))
	want("mail", dns.Answer{ID: "eu"})
	f.Set("slow", nil)
	select {
	case <-request.Done():
	case <-time.After(testTimeout):
		t.Error("the poll outlived its group")
	}
}
