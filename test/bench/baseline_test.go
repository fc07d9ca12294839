package bench

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/pkg/workload/inject"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/network"
	"github.com/baton-k8s/baton/test/pki"
	"github.com/baton-k8s/baton/test/sandbox"
)

var (
	noopPort  = flag.Int("noop-port", 0, "if set, be the webhook that does nothing, on this `port`")
	noopCerts = flag.String("noop-certs", "", "that webhook's `directory` of certificates")
)

// Workloads in these namespaces go through the no-op webhook: by the plainest entry
// that selects by label, or by one that also has the match conditions of Baton's.
const (
	plainNamespace      = "plain"
	conditionsNamespace = "conditions"

	labelBaseline = "bench.baton.dev/baseline"
	// sidecarPath follows that webhook's URL, for its sidecarAdder.
	sidecarPath = "sidecar"
)

func baselineLabels(namespace string) map[string]string {
	return map[string]string{labelBaseline: namespace}
}

// recordBoth judges a figure against the plain entry, and then against the floor, which has the admission rules that apply to Baton's case.
func recordBoth(b *testing.B, what, unit string, value, plain, withConditions, times float64) {
	b.Helper()
	record(b, within(what, unit, value, plain, times))
	record(b, within(what+", same admission rules", unit, value, withConditions, times))
}

func serveNoopWebhook() error {
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: *noopPort, CertDir: *noopCerts})
	server.Register("/", &webhook.Admission{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Allowed("")
	})})
	server.Register("/"+sidecarPath, &webhook.Admission{Handler: &sidecarAdder{}})
	return server.Start(context.Background())
}

// A sidecarAdder gives pods the guard's container and volumes, and none of Baton's labels. All get the patch that it made for the first.
type sidecarAdder struct {
	once  sync.Once
	patch []jsonpatch.Operation
	err   error
}

func (a *sidecarAdder) Handle(_ context.Context, request admission.Request) admission.Response {
	a.once.Do(func() {
		var pod corev1.Pod
		if a.err = json.Unmarshal(request.Object.Raw, &pod); a.err == nil {
			patch := inject.NewPlan(&pod).Patch(&pod, "none", inject.SidecarConfig{Image: "baton", Address: "127.0.0.1:7948", Key: "none"})
			a.patch = slices.DeleteFunc(patch, func(op jsonpatch.Operation) bool { return op.Path == "/metadata/labels" })
		}
	})
	if a.err != nil {
		return admission.Errored(http.StatusBadRequest, a.err)
	}
	return admission.Patched("", a.patch...)
}

// relay puts a proxy in front of a port, as the sandbox does for all that Baton serves and calls.
func (s fleet) relay(port host.Port) host.Port {
	var front host.Port
	s.must(host.Claim(&front))
	links := network.New()
	s.b.Cleanup(links.Close)
	_, err := links.Serve(front.Addr(), network.To("client", network.Backend{Endpoint: "server", Addr: port.Addr()}))
	s.must(err)
	return front
}

// bareClient reaches a cluster by the same route as Baton, as its administrator.
func (s fleet) bareClient(c *sandbox.Cluster) kubernetes.Interface {
	return s.bareClientAs(c, c.Config)
}

func (s fleet) bareClientAs(c *sandbox.Cluster, user *rest.Config) kubernetes.Interface {
	config := rest.CopyConfig(user)
	config.Host = "https://" + s.relay(c.Port).Addr()
	return s.client(config)
}

// plainEntry calls a webhook for the Deployments that have a namespace's baselineLabels.
func plainEntry(namespace string, config admissionv1.WebhookClientConfig) admissionv1.MutatingWebhook {
	return admissionv1.MutatingWebhook{
		Name: namespace + ".bench.baton.dev", ClientConfig: config, AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
		ObjectSelector: &metav1.LabelSelector{MatchLabels: baselineLabels(namespace)},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
			Rule:       admissionv1.Rule{APIGroups: []string{"apps"}, APIVersions: []string{"v1"}, Resources: []string{"deployments"}},
		}},
	}
}

// addNoopWebhook starts the webhook that does nothing, as a process, registers it in a cluster, and returns how to call it.
func (s fleet) addNoopWebhook(c *sandbox.Cluster) admissionv1.WebhookClientConfig {
	s.b.Helper()
	dir := s.b.TempDir()
	ca, err := pki.NewCA("no-op")
	s.must(err)
	s.must(ca.Issue(filepath.Join(dir, "certs"), "127.0.0.1"))
	var port host.Port
	s.must(host.Claim(&port))
	self, err := os.Executable()
	s.must(err)
	process, err := host.Start(filepath.Join(dir, "log"), self, fmt.Sprint("-noop-port=", port), "-noop-certs="+filepath.Join(dir, "certs"))
	s.must(err)
	s.b.Cleanup(process.Kill)

	s.must(c.ApplyYAML(s.ctx, namespaceYAML(plainNamespace)+namespaceYAML(conditionsNamespace)))
	configurations := c.Clientset.AdmissionregistrationV1().MutatingWebhookConfigurations()
	baton, err := configurations.Get(s.ctx, "baton", metav1.GetOptions{})
	s.must(err)
	withConditions := baton.Webhooks[0]
	withConditions.Name, withConditions.ObjectSelector = "conditions.bench.baton.dev", &metav1.LabelSelector{MatchLabels: baselineLabels(conditionsNamespace)}
	withConditions.ClientConfig = admissionv1.WebhookClientConfig{URL: new("https://" + s.relay(port).Addr() + "/"), CABundle: ca.PEM}
	plain := plainEntry(plainNamespace, withConditions.ClientConfig)
	_, err = configurations.Create(s.ctx, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "no-op"}, Webhooks: []admissionv1.MutatingWebhook{plain, withConditions},
	}, metav1.CreateOptions{})
	s.must(err)
	s.await("the API server to call the no-op webhook", func() error {
		_, err := c.Clientset.AppsV1().Deployments(plainNamespace).Create(s.ctx, application(plainNamespace, 0, baselineLabels(plainNamespace)), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if calls, _ := s.apiMetrics(c).Sum("apiserver_admission_webhook_request_total", "name=plain.bench.baton.dev", "code=200"); err == nil && calls == 0 {
			return fmt.Errorf("%s has not called it", c.Name)
		}
		return err
	})
	return plain.ClientConfig
}

func (s fleet) apiMetrics(c *sandbox.Cluster) sandbox.Metrics {
	s.b.Helper()
	text, err := c.Clientset.RESTClient().Get().AbsPath("/metrics").DoRaw(s.ctx)
	s.must(err)
	metrics, err := sandbox.ParseMetrics(string(text))
	s.must(err)
	return metrics
}
