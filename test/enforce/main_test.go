package enforce

import (
	"context"
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/policy"
	"github.com/baton-k8s/baton/pkg/verdictrpc"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/network"
	"github.com/baton-k8s/baton/test/pki"
)

var (
	plane *controlplane.ControlPlane
	links = network.New()
	// The leader reconciles, and the follower answers admission.
	leader, follower *replica
	// leaseAbandoned stops the renewals of the leader's Lease.
	leaseAbandoned atomic.Bool
	// webhooks are the webhook configurations, as installed.
	webhooks []*unstructured.Unstructured
	// buildFlags are for building the replicas.
	buildFlags []string
)

// A replica is a webhook process, and a verdict server in place of its gossip.
type replica struct {
	name, kubeconfig   string
	gossip             *verdictrpc.Server
	server             *httptest.Server
	gossipDead         atomic.Bool
	reports            sync.Map
	admission, metrics host.Port
	process            *host.Process
}

func file(name string) string { return filepath.Join(plane.Dir, "baton-"+name) }

func newReplica(name string, leads bool) (*replica, error) {
	r := &replica{name: name, kubeconfig: plane.BatonKubeconfig}
	r.gossip = verdictrpc.NewServer(func(reports []contract.Report) {
		for _, report := range reports {
			r.reports.Store(report.Group, report)
		}
	})
	r.gossip.ValidatePolicy = policy.NewWorkers(0).Validate
	r.gossip.SetReplica(verdictrpc.Replica{Cluster: "here", Leader: leads, GuardKey: guardKey})
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if r.gossipDead.Load() {
			panic(http.ErrAbortHandler)
		}
		r.gossip.ServeHTTP(w, req)
	}))
	return r, host.Claim(&r.admission, &r.metrics)
}

func (r *replica) launch() (err error) {
	r.process, err = host.Start(file(r.name+".log"), file("webhook"),
		"--kubeconfig="+r.kubeconfig, "--replica="+r.name, "--cert-dir="+file("serving"), "--gossip="+r.server.URL,
		"--listen="+r.admission.Addr(), "--metrics-listen="+r.metrics.Addr(), "--shutdown-delay=2s", "--allow-loopback")
	return err
}

func (r *replica) url(path string) string { return "http://" + r.metrics.Addr() + path }

func (r *replica) start(ctx context.Context) error {
	if err := r.launch(); err != nil {
		return err
	}
	return r.process.Await(ctx, host.Answers(r.url("/readyz")))
}

func (r *replica) report(group string) contract.Report {
	stored, _ := r.reports.Load(group)
	report, _ := stored.(contract.Report)
	return report
}

// cutWebhook black-holes the API server's calls to the webhook.
func cutWebhook() (heal func()) { return links.Add(network.Cut{From: "here/api", To: "here/webhook"}) }

func renewLeaderLease(ctx context.Context) {
	leases := plane.Clientset.CoordinationV1().Leases(controlplane.Namespace)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "baton-speaker"}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &leader.name}}
	_, _ = leases.Create(ctx, lease, metav1.CreateOptions{})
	for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		if current, err := leases.Get(ctx, lease.Name, metav1.GetOptions{}); err == nil && !leaseAbandoned.Load() {
			current.Spec.RenewTime = new(metav1.NowMicro())
			_, _ = leases.Update(ctx, current, metav1.UpdateOptions{})
		}
	}
}

func install(ctx context.Context) error {
	build := slices.Concat([]string{"build"}, buildFlags, []string{"-o", file("webhook"), "../../cmd/webhook"})
	if out, err := exec.CommandContext(ctx, "go", build...).CombinedOutput(); err != nil {
		return fmt.Errorf("building the webhook: %w\n%s", err, out)
	}
	// Tests kill and restart the replicas, so a race shows only in the report that each process writes.
	if err := os.Setenv("GORACE", "log_path="+file("race")); err != nil {
		return err
	}
	ca, err := pki.NewCA("webhook")
	if err != nil {
		return err
	}
	var service host.Port
	var errs [2]error
	leader, errs[0] = newReplica("leader", true)
	follower, errs[1] = newReplica("follower", false)
	if err := errors.Join(errs[0], errs[1], ca.Issue(file("serving"), "127.0.0.1"), host.Claim(&service)); err != nil {
		return err
	}
	if _, err := links.Serve(service.Addr(), network.To("here/api", network.Backend{Endpoint: "here/webhook", Addr: follower.admission.Addr()})); err != nil {
		return err
	}
	if webhooks, err = controlplane.Kustomize("manifests/base", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"); err != nil {
		return err
	}
	for _, configuration := range webhooks {
		entries, _ := configuration.Object["webhooks"].([]any)
		for _, item := range entries {
			entry, _ := item.(map[string]any)
			path, _, _ := unstructured.NestedString(entry, "clientConfig", "service", "path")
			entry["clientConfig"] = map[string]any{"url": "https://" + service.Addr() + path, "caBundle": base64.StdEncoding.EncodeToString(ca.PEM)}
		}
	}
	if err := plane.ApplyYAML(ctx, strings.Join([]string{guardSources, replicaPod(leader.name), replicaPod(follower.name)}, "\n---\n")); err != nil {
		return err
	}
	go renewLeaderLease(ctx)
	leader.gossip.MarkSynced()
	follower.gossip.MarkSynced()
	return errors.Join(applyWebhooks(ctx), follower.start(ctx), leader.start(ctx))
}

func applyWebhooks(ctx context.Context) error {
	return plane.Apply(ctx, webhooks...)
}

type suite struct{ *testing.M }

func (s suite) Run() int {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer links.Close()
	code := 1
	if err := install(ctx); err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		code = s.M.Run()
	}
	for _, r := range []*replica{leader, follower} {
		if r == nil {
			continue
		}
		if r.process.Kill(); code != 0 {
			fmt.Fprintf(os.Stderr, "%s:\n%s\n", r.name, host.Tail(file(r.name+".log"), 20))
		}
	}
	races, _ := filepath.Glob(file("race.*"))
	for _, report := range races {
		fmt.Fprintf(os.Stderr, "a replica has a data race:\n%s\n", host.Tail(report, 200))
		code = 1
	}
	return code
}

func TestMain(m *testing.M) {
	policy.ServeIfWorker()
	_ = flag.Set("test.parallel", "8") // The tests mostly wait. The command line still wins.
	os.Exit(controlplane.Run(suite{m}, &plane, controlplane.Options{RBAC: true, Nodes: 2}))
}
