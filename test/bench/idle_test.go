package bench

import (
	"context"
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/network"
	"github.com/baton-k8s/baton/test/pki"
	"github.com/baton-k8s/baton/test/sandbox"
)

var (
	idlePort  = flag.Int("idle-port", 0, "if set, be the webhook that does nothing, on this `port`")
	idleCerts = flag.String("idle-certs", "", "that webhook's `directory` of certificates")
)

// idleNamespace holds the workloads that go through the idle webhook.
const idleNamespace = "idle"

func idling(string) map[string]string { return map[string]string{"bench.baton.dev/idle": "true"} }

func serveIdle() error {
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: *idlePort, CertDir: *idleCerts})
	server.Register("/", &webhook.Admission{Handler: admission.HandlerFunc(func(context.Context, admission.Request) admission.Response {
		return admission.Allowed("")
	})})
	return server.Start(context.Background())
}

// relay puts a hop before a port, as the sandbox does before all that Baton serves and calls.
func (s scene) relay(port host.Port) host.Port {
	var front host.Port
	s.must(host.Claim(&front))
	links := network.New()
	s.b.Cleanup(links.Close)
	_, err := links.Serve(front.Addr(), network.To("client", network.Backend{Endpoint: "server", Addr: port.Addr()}))
	s.must(err)
	return front
}

// bareClient reaches a cluster by the same route as Baton.
func (s scene) bareClient(c *sandbox.Cluster) kubernetes.Interface {
	config := rest.CopyConfig(c.Config)
	config.Host = "https://" + s.relay(c.Port).Addr()
	return s.client(config)
}

// addIdleWebhook starts it as a process, with the plainest entry that selects by label.
func (s scene) addIdleWebhook(c *sandbox.Cluster) {
	s.b.Helper()
	dir := s.b.TempDir()
	ca, err := pki.NewCA("idle")
	s.must(err)
	s.must(ca.Issue(filepath.Join(dir, "certs"), "127.0.0.1"))
	var port host.Port
	s.must(host.Claim(&port))
	self, err := os.Executable()
	s.must(err)
	process, err := host.Start(filepath.Join(dir, "log"), self, fmt.Sprint("-idle-port=", port), "-idle-certs="+filepath.Join(dir, "certs"))
	s.must(err)
	s.b.Cleanup(process.Kill)

	s.must(c.ApplyYAML(s.ctx, namespaceYAML(idleNamespace)+fmt.Sprintf(`---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: idle}
webhooks:
  - name: idle.bench.baton.dev
    clientConfig: {url: "https://%s/", caBundle: %s}
    admissionReviewVersions: [v1]
    sideEffects: None
    objectSelector: {matchLabels: {bench.baton.dev/idle: "true"}}
    rules: [{operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments]}]
`, s.relay(port).Addr(), base64.StdEncoding.EncodeToString(ca.PEM))))
	s.await("the API server to call the idle webhook", func() error {
		_, err := c.Clientset.AppsV1().Deployments(idleNamespace).Create(s.ctx, application(idleNamespace, 0, idling("")), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if calls, _ := s.apiMetrics(c).Sum("apiserver_admission_webhook_request_total", "name=idle.bench.baton.dev", "code=200"); err == nil && calls == 0 {
			return fmt.Errorf("%s has not called it", c.Name)
		}
		return err
	})
}

func (s scene) apiMetrics(c *sandbox.Cluster) sandbox.Metrics {
	s.b.Helper()
	text, err := c.Clientset.RESTClient().Get().AbsPath("/metrics").DoRaw(s.ctx)
	s.must(err)
	metrics, err := sandbox.ParseMetrics(string(text))
	s.must(err)
	return metrics
}
