package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/pki"
	"github.com/baton-k8s/baton/test/sandbox"
	"github.com/baton-k8s/baton/test/tools"
)

// peerNamespace has the workloads that go through Gatekeeper.
const peerNamespace = "peer"

// assignReplicas is Gatekeeper's nearest mutation to Baton's. Like Baton's on an active cluster, it changes nothing in a running Deployment.
const assignReplicas = `{apiVersion: mutations.gatekeeper.sh/v1, kind: Assign, metadata: {name: replicas}, spec: {
  applyTo: [{groups: [apps], versions: [v1], kinds: [Deployment]}], match: {labelSelector: {matchLabels: {` + labelBaseline + `: ` + peerNamespace + `}}},
  location: spec.replicas, parameters: {assign: {value: 1}}}}`

// addGatekeeper runs Gatekeeper's mutating webhook as a process, and registers it in a cluster by the same plain entry as the no-op webhook.
func (s fleet) addGatekeeper(c *sandbox.Cluster) {
	s.b.Helper()
	s.must(tools.Gatekeeper.Install(s.ctx, os.Stdout))
	program, err := tools.Gatekeeper.Find()
	s.must(err)
	source, err := tools.Gatekeeper.Source(s.ctx)
	s.must(err)
	text, err := os.ReadFile(filepath.Join(source, "deploy", "gatekeeper.yaml"))
	s.must(err)
	objects, err := controlplane.Decode(text)
	s.must(err)
	s.must(c.Apply(s.ctx, slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetKind() != "CustomResourceDefinition" })...))
	// Gatekeeper looks its own pod up, to own the statuses that it writes.
	s.must(c.ApplyYAML(s.ctx, namespaceYAML(peerNamespace)+`---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: peer}}
---
{apiVersion: v1, kind: Pod, metadata: {name: gatekeeper, namespace: peer}, spec: {containers: [{name: manager, image: gatekeeper}]}}`))
	s.await("Gatekeeper's CRDs", func() error { return c.ApplyYAML(s.ctx, assignReplicas) })

	dir := s.b.TempDir()
	ca, err := pki.NewCA("gatekeeper")
	s.must(err)
	s.must(ca.Issue(filepath.Join(dir, "certs"), "127.0.0.1"))
	var port, health, metrics host.Port
	s.must(host.Claim(&port, &health, &metrics))
	process, err := host.Start(filepath.Join(dir, "log"), "env", "POD_NAME=gatekeeper", "POD_NAMESPACE="+peerNamespace, program, "--kubeconfig="+c.Kubeconfig,
		"--operation=mutation-webhook", "--host=127.0.0.1", fmt.Sprint("--port=", port), "--health-addr="+health.Addr(), fmt.Sprint("--prometheus-port=", metrics),
		"--cert-dir="+filepath.Join(dir, "certs"), "--disable-cert-rotation")
	s.must(err)
	s.b.Cleanup(process.Kill)
	s.must(process.Await(s.ctx, host.Answers("http://"+health.Addr()+"/readyz")))

	entry := plainEntry(peerNamespace, admissionv1.WebhookClientConfig{URL: new("https://" + s.relay(port).Addr() + "/v1/mutate"), CABundle: ca.PEM})
	s.must(c.Client.Create(s.ctx, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "gatekeeper"}, Webhooks: []admissionv1.MutatingWebhook{entry}}))
	probe := application(peerNamespace, 0, baselineLabels(peerNamespace))
	probe.Spec.Replicas = new(int32(2))
	s.await("Gatekeeper's mutation", func() error {
		admitted, err := c.Clientset.AppsV1().Deployments(peerNamespace).Create(s.ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && *admitted.Spec.Replicas != 1 {
			return fmt.Errorf("it leaves %d replicas", *admitted.Spec.Replicas)
		}
		return err
	})
}
