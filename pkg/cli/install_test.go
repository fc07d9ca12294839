package cli_test

import (
	"context"
	"encoding/base64"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
)

// certManagerCRD lets the API server store one of cert-manager's kinds. No controller acts on it.
func certManagerCRD(kind string) string {
	plural := strings.ToLower(kind) + "s"
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ` + plural + `.cert-manager.io},
  spec: {group: cert-manager.io, scope: Namespaced, names: {plural: ` + plural + `, kind: ` + kind + `},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
}

func TestInstallRefusesBadArguments(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("KUBECONFIG", "none")
	wantPart(t, run(t, "", "install eu"), "run kubectl baton init first")
	initInTempDir(t)
	for line, cause := range map[string]string{
		"install":                "name the clusters",
		"install ap":             `has no member "ap"`,
		"install tiebreak":       "is a witness",
		"install eu=":            "a context's name is empty",
		"install eu us=eu":       "repeats a member or a context",
		"install eu=a EU=b":      "repeats a member or a context",
		"install eu --timeout 0": "must be above 0",
		"install eu=absent":      "Nothing was changed",
	} {
		wantPart(t, run(t, "", line), cause)
	}
}

// The nodes are simulated, so Baton's pods become ready but do not run. The test writes the Fleet's status in their place.
func TestInstallAppliesOneMembersFilesToItsOwnCluster(t *testing.T) {
	t.Parallel()
	eu, err := controlplane.Start(t.Context(), controlplane.Options{Nodes: 2})
	must(t, err)
	defer eu.Stop()
	home := t.TempDir()
	dir, staging, kubeconfig := " --dir "+home+"/baton", " --dir "+home+"/staging", home+"/kubeconfig"
	wantPart(t, run(t, "", firstInit+dir), "\n  kubectl baton install eu us")
	must(t, controlplane.WriteKubeconfig(kubeconfig, "", map[string]*rest.Config{"eu": eu.Config, "us": eu.Config}))
	install := func(line string) string {
		return run(t, "", "install --kubeconfig "+kubeconfig+dir+" --timeout 2m "+line)
	}
	wantRefusal := func(line, cause string) {
		t.Helper()
		if out := install(line); !strings.Contains(out, cause) || strings.Contains(out, "+ kubectl") {
			t.Errorf("install %s: want it to run nothing, and say %q, got:\n%s", line, cause, out)
		}
	}
	caInCluster := func() string {
		var secret corev1.Secret
		must(t, eu.Client.Get(t.Context(), client.ObjectKey{Namespace: "baton-system", Name: "baton-identity-ca"}, &secret))
		return string(secret.Data["tls.crt"])
	}

	wantRefusal("eu", "has no cert-manager")
	must(t, eu.ApplyYAML(t.Context(), certManagerCRD("Certificate")+"\n---\n"+certManagerCRD("Issuer")))
	for _, kind := range []string{"CertificateList", "IssuerList"} {
		must(t, host.Wait(t.Context(), kind, func(ctx context.Context) error {
			return eu.Client.List(ctx, &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "cert-manager.io/v1", Kind: kind}})
		}))
	}
	wantRefusal("eu --keys elsewhere", "needs the key of eu's CA")
	wantRefusal("eu us=absent", "Nothing was changed")

	// Both contexts lead to one cluster, which shows only once it has become eu.
	out := install("eu us")
	wantPart(t, out, `deployment "baton" successfully rolled out`)
	wantPart(t, out, "Error: us: this cluster is the member eu, not us")
	first := caInCluster()
	wantPart(t, read(t, home+"/baton-keys/eu/secret.yaml"), base64.StdEncoding.EncodeToString([]byte(first)))
	wantPart(t, install("eu --timeout 3s"), "Baton is installed, but no quorum was seen")

	var f v1alpha1.Fleet
	must(t, eu.Client.Get(t.Context(), client.ObjectKey{Name: "fleet"}, &f))
	meta.SetStatusCondition(&f.Status.Conditions, metav1.Condition{Type: "Quorum", Status: metav1.ConditionTrue, Reason: "Reached"})
	must(t, eu.Client.Status().Update(t.Context(), &f))
	run(t, "", "rotate-ca eu"+dir)
	run(t, "", "init --image baton:next"+dir)
	out = install("eu")
	wantPart(t, out, "deployment.apps/baton configured")
	wantPart(t, out, "fleet.baton.dev/fleet configured")
	wantPart(t, out, "Baton is ready in these clusters")
	if caInCluster() != first {
		t.Error("the cluster got its new CA before the other members could pin it")
	}

	run(t, "", firstInit+staging)
	wantRefusal("eu"+staging, "is in another fleet")
	must(t, eu.Client.Delete(t.Context(), &f))
	wantRefusal("eu"+staging, "holds a CA that "+home+"/staging/fleet.yaml does not pin")
	must(t, eu.ApplyYAML(t.Context(), "{apiVersion: apps/v1, kind: Deployment, metadata: {name: baton, namespace: baton-system, annotations: {meta.helm.sh/release-name: baton}}}"))
	wantRefusal("eu", "has Baton from Helm")
}
