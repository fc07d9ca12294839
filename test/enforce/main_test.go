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
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/verdictrpc"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/network"
	"github.com/baton-k8s/baton/test/pki"
)

var (
	plane *controlplane.ControlPlane
	links = network.New()
	// speaker sweeps, and follower answers admission.
	speaker, follower *replica
	// silent stops the renewals of the speaker's Lease.
	silent atomic.Bool
	// hooks are the webhook configurations, as installed.
	hooks []*unstructured.Unstructured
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

func newReplica(name string, speaks bool) (*replica, error) {
	r := &replica{name: name, kubeconfig: plane.BatonKubeconfig}
	r.gossip = verdictrpc.NewServer(func(reports []contract.Report) {
		for _, report := range reports {
			r.reports.Store(report.Group, report)
		}
	})
	r.gossip.SetReplica(verdictrpc.Replica{Cluster: "here", Speaker: speaks, GuardKey: guardKey})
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
		"--listen="+r.admission.Addr(), "--metrics-listen="+r.metrics.Addr(), "--shutdown-delay=2s")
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

func renewSpeakerLease(ctx context.Context) {
	leases := plane.Clientset.CoordinationV1().Leases(controlplane.Namespace)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "baton-speaker"}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &speaker.name}}
	_, _ = leases.Create(ctx, lease, metav1.CreateOptions{})
	for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		if current, err := leases.Get(ctx, lease.Name, metav1.GetOptions{}); err == nil && !silent.Load() {
			current.Spec.RenewTime = new(metav1.NowMicro())
			_, _ = leases.Update(ctx, current, metav1.UpdateOptions{})
		}
	}
}

func install(ctx context.Context) error {
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", file("webhook"), "../../cmd/webhook").CombinedOutput(); err != nil {
		return fmt.Errorf("building the webhook: %w\n%s", err, out)
	}
	ca, err := pki.NewCA("webhook")
	if err != nil {
		return err
	}
	var service host.Port
	var errs [2]error
	speaker, errs[0] = newReplica("speaker", true)
	follower, errs[1] = newReplica("follower", false)
	if err := errors.Join(errs[0], errs[1], ca.Issue(file("serving"), "127.0.0.1"), host.Claim(&service)); err != nil {
		return err
	}
	if _, err := links.Serve(service.Addr(), network.To("here/api", network.Backend{Endpoint: "here/webhook", Addr: follower.admission.Addr()})); err != nil {
		return err
	}
	if hooks, err = controlplane.Kustomize("manifests/base", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"); err != nil {
		return err
	}
	for _, configuration := range hooks {
		entries, _ := configuration.Object["webhooks"].([]any)
		for _, item := range entries {
			entry, _ := item.(map[string]any)
			path, _, _ := unstructured.NestedString(entry, "clientConfig", "service", "path")
			entry["clientConfig"] = map[string]any{"url": "https://" + service.Addr() + path, "caBundle": base64.StdEncoding.EncodeToString(ca.PEM)}
		}
	}
	if err := plane.ApplyYAML(ctx, strings.Join([]string{supplies, replicaPod(speaker.name), replicaPod(follower.name)}, "\n---\n")); err != nil {
		return err
	}
	go renewSpeakerLease(ctx)
	speaker.gossip.MarkSynced()
	follower.gossip.MarkSynced()
	return errors.Join(applyHooks(ctx), follower.start(ctx), speaker.start(ctx))
}

func applyHooks(ctx context.Context) error {
	return plane.Apply(ctx, hooks[0].DeepCopy(), hooks[1].DeepCopy())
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
	for _, r := range []*replica{speaker, follower} {
		if r == nil {
			continue
		}
		if r.process.Kill(); code != 0 {
			fmt.Fprintf(os.Stderr, "%s:\n%s\n", r.name, host.Tail(file(r.name+".log"), 20))
		}
	}
	return code
}

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // The tests mostly wait. The command line still wins.
	os.Exit(controlplane.Run(suite{m}, &plane, controlplane.Options{RBAC: true, Nodes: 2}))
}
