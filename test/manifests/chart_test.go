package manifests

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/baton-k8s/baton/pkg/cli/install"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/pki"
	"github.com/baton-k8s/baton/test/tools"
)

const checkoutChart = "../../charts/baton"

// packedChart returns the chart that init wrote beside a cluster's folder.
func packedChart(dir string) string { return filepath.Join(dir, "../chart.tgz") }

// certManagerCRDs lets the API server store cert-manager's objects. No controller acts on them.
func certManagerCRDs() (crds string) {
	for _, kind := range []string{"Issuer", "Certificate"} {
		crds += fmt.Sprintf(`---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.cert-manager.io}
spec:
  group: cert-manager.io
  scope: Namespaced
  names: {plural: %[1]ss, kind: %[2]s}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, strings.ToLower(kind), kind)
	}
	return crds
}

// initialize writes the files of one cluster, and returns its folder.
func initialize(t *testing.T, change install.Change) string {
	t.Helper()
	tree, err := install.Open(filepath.Join(t.TempDir(), "baton"), "")
	must(t, err)
	tree.SetImage("registry.example.com:5000/baton:1.0")
	must(t, tree.Set(change))
	_, err = tree.Save("")
	must(t, err)
	return filepath.Join(tree.Dir, change.Name)
}

// try runs a program against a control plane, and returns its standard output.
func try(t *testing.T, p *controlplane.ControlPlane, program string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = []string{"KUBECONFIG=" + p.Kubeconfig, "HOME=" + t.TempDir()}, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", filepath.Base(program), strings.Join(args, " "), err, &stderr)
	}
	return string(out), err
}

func output(t *testing.T, p *controlplane.ControlPlane, program string, args ...string) string {
	t.Helper()
	out, err := try(t, p, program, args...)
	must(t, err)
	return out
}

func template(chart, dir string, more ...string) []string {
	return append([]string{"template", "baton", chart, "-n", "baton-system", "--kube-version", "1.30.0", "-f", filepath.Join(dir, "values.yaml")}, more...)
}

// byName indexes the objects. It leaves out the two differences that Helm needs: the Namespace, and the annotation helm.sh/resource-policy.
func byName(t *testing.T, text string) map[string]*unstructured.Unstructured {
	t.Helper()
	objects, err := controlplane.Decode([]byte(text))
	must(t, err)
	named := map[string]*unstructured.Unstructured{}
	for _, o := range objects {
		annotations := o.GetAnnotations()
		if delete(annotations, "helm.sh/resource-policy"); len(annotations) == 0 {
			annotations = nil
		}
		o.SetAnnotations(annotations)
		named[o.GetKind()+"/"+o.GetName()] = o
	}
	delete(named, "Namespace/baton-system")
	return named
}

func eachHelm(t *testing.T, test func(t *testing.T, helm string)) {
	for _, name := range []string{"helm3", "helm4"} {
		t.Run(name, func(t *testing.T) { test(t, tools.Optional(t, name)) })
	}
}

func TestTheChartAndInitGiveTheSameObjects(t *testing.T) {
	ca, err := pki.NewCA("own")
	must(t, err)
	for _, change := range []install.Change{
		{Name: "eu", Address: "eu.example.com:443", Provider: "eks-fargate", ServiceType: "Internal"},
		{Name: "no", Address: "[2001:db8::1]:30946", ServiceType: "NodePort", ServiceAnnotations: []string{"on=yes", "n=010", "text=a: {{ b }}\n---\nc"}},
		{Name: "123", Address: "us.example.com", ServiceType: "ClusterIP", Issuer: "ClusterIssuer/vault", CABundle: string(ca.PEM)},
	} {
		dir := initialize(t, change)
		want := byName(t, output(t, plane, plane.Tools.Kubectl, "kustomize", dir))
		if names, _, _ := unstructured.NestedStringSlice(want["Certificate/baton-identity"].Object, "spec", "dnsNames"); !cmp.Equal(names, []string{change.Name}) {
			t.Errorf("the identity of %s names %q", change.Name, names)
		}
		eachHelm(t, func(t *testing.T, helm string) {
			for _, chart := range []string{checkoutChart, packedChart(dir)} {
				if diff := cmp.Diff(want, byName(t, output(t, plane, helm, template(chart, dir)...))); diff != "" {
					t.Errorf("%s (-init +%s):\n%s", change.Name, chart, diff)
				}
			}
		})
	}
}

func TestTheChartRefusesBadValues(t *testing.T) {
	dir := initialize(t, install.Change{Name: "eu", Address: "eu.example.com"})
	eachHelm(t, func(t *testing.T, helm string) {
		for flag, cause := range map[string]string{
			"--set=member=":                                  "member",
			"--set=image=baton":                              "image",
			"--set=service.type=Cloud":                       "type",
			"--set=webhookPort=8080":                         "webhookPort",
			"--set=replicas=1":                               "replicas",
			"--namespace=default":                            "only in the namespace baton-system",
			`--set=podLabels.app\.kubernetes\.io/name=other`: "podLabels",
		} {
			_, err := try(t, plane, helm, template(checkoutChart, dir, flag)...)
			if _, said, _ := strings.Cut(fmt.Sprint(err), "Error:"); !strings.Contains(said, cause) {
				t.Errorf("%s: %v, want a refusal that names %s", flag, err, cause)
			}
		}
	})
}

func TestInstallingUpgradingAndRemoving(t *testing.T) {
	p, err := controlplane.Start(t.Context(), controlplane.Options{Nodes: 2})
	must(t, err)
	t.Cleanup(p.Stop)
	must(t, p.ApplyYAML(t.Context(), certManagerCRDs()))
	dir := initialize(t, install.Change{Name: "eu", Address: "192.0.2.1:30946", ServiceType: "NodePort"})
	secret, fleet := filepath.Join(dir, "../../baton-keys/eu/secret.yaml"), filepath.Join(dir, "../fleet.yaml")
	kubectl := func(t *testing.T, line string, more ...string) string {
		t.Helper()
		return output(t, p, p.Tools.Kubectl, append(strings.Fields(line), more...)...)
	}
	finish := func(t *testing.T) {
		t.Helper()
		kubectl(t, "apply -f", secret)
		kubectl(t, "wait --for condition=Established crd/fleets.baton.dev")
		kubectl(t, "apply -f", fleet)
	}
	// Objects left by one installation would belong to no Helm release, or hide a fault in the next.
	reset := func(t *testing.T) {
		t.Helper()
		kubectl(t, "-n baton-system delete certificates,issuers,secrets --all")
		kubectl(t, "delete crds -l app.kubernetes.io/name=baton")
	}
	kubectl(t, "delete -k ../../manifests/base/crds")

	eachHelm(t, func(t *testing.T, helm string) {
		upgrade := []string{"upgrade", "--install", "baton", packedChart(dir), "-n", "baton-system", "--create-namespace", "-f", filepath.Join(dir, "values.yaml")}
		output(t, p, helm, upgrade...)
		finish(t)
		output(t, p, helm, append(upgrade, "--set", "image=baton:next,resources.webhook.limits.memory=3Gi,networkPolicy=false,imagePullSecrets={pull},"+
			"podLabels.team=sre,podAnnotations.note=x,nodeSelector.kubernetes\\.io/os=linux,tolerations[0].key=spot,tolerations[0].operator=Exists")...)
		kubectl(t, "-n baton-system rollout status deployment/baton --timeout 2m")
		got := kubectl(t, "-n baton-system get deployment/baton -o", "jsonpath={range .spec.template}{..image} {..resources.limits} {..imagePullSecrets} {..team} {..note} {..tolerations}{end}")
		if want := `baton:next baton:next {"memory":"3Gi"} {"memory":"3584Mi"} [{"name":"pull"}] sre x [{"key":"spot","operator":"Exists"}]`; !cmp.Equal(countWords(got), countWords(want)) {
			t.Errorf("after the upgrade the pod has\n%s, want\n%s", got, want)
		}
		if policies := kubectl(t, "-n baton-system get networkpolicies -o name"); policies != "" {
			t.Errorf("networkPolicy=false left %s", policies)
		}

		output(t, p, helm, "uninstall", "baton", "-n", "baton-system")
		if _, err := try(t, p, p.Tools.Kubectl, "get", "mutatingwebhookconfiguration/baton"); err == nil {
			t.Error("the webhook is left")
		}
		kubectl(t, "-n baton-system get fleet/fleet crd/failovergroups.baton.dev secret/baton-identity-ca certificate/baton-guard")
		reset(t)
	})

	t.Run("kubectl", func(t *testing.T) {
		kubectl(t, "apply -k", dir)
		finish(t)
		kubectl(t, "-n baton-system rollout status deployment/baton --timeout 2m")
		if port := kubectl(t, "-n baton-system get service/baton-mesh -o jsonpath={..nodePort}"); port != "30946" {
			t.Errorf("the node port is %s", port)
		}
	})
}

func countWords(text string) map[string]int {
	count := map[string]int{}
	for word := range strings.FieldsSeq(text) {
		count[word]++
	}
	return count
}
