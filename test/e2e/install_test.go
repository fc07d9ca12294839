package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/identity"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/pki"
	"github.com/baton-k8s/baton/test/sandbox"
)

const gadgetCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: gadgets, kind: Gadget}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
---
{apiVersion: baton.dev/v1alpha1, kind: FailoverKind, metadata: {name: gadgets.example.com}, spec: {field: /spec/mode, parkedValue: sleep}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gadgets}
rules: [{apiGroups: [example.com], resources: [gadgets], verbs: [get, list, watch, patch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gadgets}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gadgets}
subjects: [{kind: ServiceAccount, name: baton, namespace: baton-system}]
`

// TestLifeCycle follows docs/install.md, docs/operations.md and docs/uninstall.md. The
// members' Fleet and CAs are what the plugin wrote; the sandbox stands in for cert-manager and the kubelet.
func TestLifeCycle(t *testing.T) {
	const group, unguarded = "payments", "guard: false"
	f := newFleet(t, sandbox.Options{Clusters: []string{"eu", "us"}, Witnesses: []string{"tiebreak"}, Replicas: 1, NoFleet: true})
	eu, us, witness := f.Cluster("eu"), f.Cluster("us"), f.Witness("tiebreak")
	stopWatching := f.forbidOverlap(group)

	f.run("init's files form a fleet", func(f fleet) {
		f.editFleetFiles("", fmt.Sprintf("init --image baton:dev eu=%s us=%s --witness tiebreak=%s", eu.MeshPort.Addr(), us.MeshPort.Addr(), witness.MeshPort.Addr()))
		f.installKey(eu)
		f.installKey(us)
		f.copyIdentity(witness)
		f.applyFleetFile("3 of 3")
		f.start(group, unguarded, "ttl: 10s")
		f.awaitFit("us", group, "us")
	})

	f.run("uninstall gives up without a pin, and the group then fails over", func(f fleet) {
		f.Isolate(eu)
		f.fails(f.uninstall("", "eu us --yes --timeout=3s"), "waiting for the voters to agree that no standby may start payments", "Baton stays installed")
		f.must(us.AwaitPods(f.ctx, group, 2))
		f.Heal()
		f.awaitRunning(group, "us", 2)
		f.must(f.ApplyYAML(f.ctx, groupYAML(group, unguarded))) // The group that was put back has its old owner.
	})
	before := f.podIDs("us", group)
	checkSamePods := func(f fleet) {
		if after := f.podIDs("us", group); after != before {
			f.t.Errorf("the active's pods changed:\nbefore: %s\nafter:  %s", before, after)
		}
	}

	f.run("a member is added", func(f fleet) {
		ap, err := f.AddCluster(f.ctx, "ap")
		f.must(err)
		f.editFleetFiles("", "init ap="+ap.MeshPort.Addr())
		f.installKey(ap)
		f.applyFleetFile("4 of 4")
		f.must(ap.ApplyYAML(f.ctx, groupYAML(group, unguarded)+"---"+gadgetCRD))
		f.awaitRunning(group, "us", 2)
		checkSamePods(f)
	})

	f.run("the witness's certificate is renewed", func(f fleet) {
		old := must(identity.Load(witness.IdentityDir()))
		loads := strings.Count(must(witness.Gossip.Log()), "loaded a new mesh certificate")
		f.editFleetFiles("", "renew tiebreak")
		f.copyIdentity(witness)
		if fresh := must(identity.Load(witness.IdentityDir())); fresh.Chain[0].Equal(old.Chain[0]) || !old.SharesKey(fresh.Chain[0]) {
			f.t.Error("want a new certificate for the same key")
		}
		f.await("the witness to load it", func() error {
			if strings.Count(must(witness.Gossip.Log()), "loaded a new mesh certificate") == loads {
				return os.ErrNotExist
			}
			return nil
		})
	})

	f.run("the CAs of the active and the witness are rotated", func(f fleet) {
		inUse := func(m *sandbox.Member) string {
			return base64.StdEncoding.EncodeToString(must(os.ReadFile(filepath.Join(m.IdentityDir(), "tls.crt"))))
		}
		f.editFleetFiles("", "rotate-ca us")
		f.editFleetFiles("", "rotate-ca tiebreak")
		f.applyFleetFile("4 of 4")
		f.fails(f.launchPlugin(inUse(&us.Member), "rotate-ca us --finish -", "--dir", f.gitDir()), "us does not use its new CA yet")
		f.installKey(us)
		f.must(us.RollingRestart(f.ctx))
		f.copyIdentity(witness)
		f.editFleetFiles(inUse(&us.Member), "rotate-ca us --finish -")
		f.editFleetFiles(inUse(&witness.Member), "rotate-ca tiebreak --finish -")
		f.applyFleetFile("4 of 4")
		checkSamePods(f)
	})

	f.run("uninstall refuses to take a vote or the active from a fleet in use", func(f fleet) {
		f.fails(f.uninstall("", "eu ap --yes"), "eu: the others count on its vote, and Baton would stay in us")
		f.fails(f.uninstall("", "us --yes"), "us: it is active for payments")
		f.kubectlPrints("eu", "", []string{"delete", "failovergroup", group})
		f.fails(f.uninstall("", "eu --yes"), "eu: it votes for payments, which us runs")
		f.must(eu.ApplyYAML(f.ctx, groupYAML(group, unguarded)))
		f.fails(f.uninstall("\nno\n", "eu us ap"), "us keeps running payments", "Parked in eu: Deployment/payments/app", "nothing was removed")
		f.awaitRunning(group, "us", 2)
	})

	f.run("a member that no longer votes is removed, and wakes a workload of a declared kind when asked", func(f fleet) {
		ap := f.Cluster("ap")
		// There is no such group, so it is parked.
		gadget := "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: g, namespace: default, labels: {baton.dev/group: other}}, spec: {mode: %s}}"
		f.must(ap.ApplyYAML(f.ctx, fmt.Sprintf(gadget, "work")))
		f.kubectlPrints("ap", "", strings.Fields("-n default wait gadget/g --for jsonpath={.spec.mode}=sleep --timeout 2m"))
		f.must(ap.ApplyYAML(f.ctx, operatorYAML("default", "other", 1)))
		f.kubectlPrints("ap", "", strings.Fields("-n default wait rc/operated --for jsonpath={.status.replicas}=1 --timeout 2m"))
		file := filepath.Join(f.gitDir(), "fleet.yaml")
		f.must(os.WriteFile(file, append(must(os.ReadFile(file)), "  voters: [eu, us, tiebreak]\n"...), 0o600))
		f.applyFleetFile("3 of 3")
		f.kubectlPrints("ap", "", []string{"wait", "-f", file, "--for", "condition=VotersSettled", "--timeout", "2m"})
		f.succeeds(f.uninstall(" Wake\r\nyes\r\n", "ap"), "ap: restored Gadget.example.com/default/g", "ap: started Pod/default/operated-", "ap: Baton is removed")
		f.must(ap.AwaitPods(f.ctx, "default", 1))
		f.kubectlPrints("ap", "", strings.Fields("-n default get gadget/g -o jsonpath={.spec.mode}"), "work")
		f.must(ap.ApplyYAML(f.ctx, fmt.Sprintf(gadget, "rest"))) // The field is still its owner's.
		ap.Kill()
		var shrunk v1alpha1.Fleet
		f.must(yaml.Unmarshal(must(os.ReadFile(file)), &shrunk))
		shrunk.Spec.Members = shrunk.Spec.Members[:3]
		f.must(os.WriteFile(file, must(yaml.Marshal(shrunk)), 0o600))
		f.applyFleetFile("3 of 3")
		checkSamePods(f)
	})

	f.run("after uninstall the active runs on, the standby stays parked, and nothing of Baton's is left", func(f fleet) {
		// No guard runs in a sandbox, so the label stands in for one.
		f.kubectlPrints("us", "", strings.Fields("-n payments label --overwrite pods --all baton.dev/guarded=true"))
		f.succeeds(f.uninstall("", "eu us --yes"), "us: the voters keep payments here, so no standby can start it", "They stay stopped")
		for _, c := range []*sandbox.Cluster{eu, us} {
			left := must(f.kubectl(c.Name, "", "get", "-o", "name",
				"crds,namespaces,clusterroles,clusterrolebindings,priorityclasses,mutatingwebhookconfigurations,validatingwebhookconfigurations"))
			if strings.Contains(left, "baton") {
				f.t.Errorf("%s still has something of Baton's:\n%s", c.Name, left)
			}
		}
		checkSamePods(f)
		for _, pod := range must(us.Pods(f.ctx, group)) {
			if pod.Annotations["baton.dev/guard"] != "false" {
				f.t.Errorf("the guard of %s is not released: %v", pod.Name, pod.Annotations)
			}
		}
		if d := f.deployment("eu", group); *d.Spec.Replicas != 0 || !strings.Contains(d.Annotations["baton.dev/parked"], `"asked":2`) || len(d.Finalizers) > 0 {
			f.t.Errorf("the standby has %d replicas, and %+v", *d.Spec.Replicas, d.ObjectMeta)
		}
		stopWatching()
		f.succeeds(f.uninstall("", "eu --yes --wake eu"), "eu: restored Deployment/payments/app")
		f.must(eu.AwaitPods(f.ctx, group, 2))
	})
}

func (f fleet) gitDir() string { return filepath.Join(f.Dir, "baton") }

// launchPlugin starts the plugin with a command line and more arguments.
func (f fleet) launchPlugin(stdin, line string, more ...string) (wait func() (string, error)) {
	f.t.Helper()
	return f.launch("eu", stdin, f.bin("kubectl-baton"), append(strings.Fields(line), more...)...)
}

// editFleetFiles fails the test unless a command that writes the fleet's files succeeds.
func (f fleet) editFleetFiles(stdin, line string) {
	f.t.Helper()
	f.succeeds(f.launchPlugin(stdin, line, "--dir", f.gitDir()), "Wrote ")
}

func (f fleet) uninstall(stdin, line string) (wait func() (string, error)) {
	f.t.Helper()
	kubeconfig := filepath.Join(f.t.TempDir(), "kubeconfig")
	f.must(f.WriteKubeconfig(kubeconfig))
	return f.launchPlugin(stdin, "uninstall "+line, "--kubeconfig", kubeconfig)
}

// installKey applies a cluster's CA, and issues its identity from what the cluster then holds.
func (f fleet) installKey(c *sandbox.Cluster) {
	f.t.Helper()
	f.kubectlPrints(c.Name, "", []string{"apply", "-f", filepath.Join(f.gitDir()+"-keys", c.Name, "secret.yaml")})
	var secret corev1.Secret
	f.must(c.Client.Get(f.ctx, client.ObjectKey{Namespace: controlplane.Namespace, Name: "baton-identity-ca"}, &secret))
	c.CAs = []*pki.CA{must(pki.LoadCA(secret.Data["tls.crt"], secret.Data["tls.key"]))}
	f.must(c.RotateIdentity())
}

func (f fleet) copyIdentity(w *sandbox.Witness) {
	f.t.Helper()
	for _, name := range []string{"tls.key", "tls.crt"} {
		data := must(os.ReadFile(filepath.Join(f.gitDir()+"-keys", w.Name, "identity", name)))
		f.must(os.WriteFile(filepath.Join(w.IdentityDir(), name), data, 0o600))
	}
}

// applyFleetFile gives fleet.yaml to every member, and waits until each cluster reaches so many voters.
func (f fleet) applyFleetFile(voters string) {
	f.t.Helper()
	file := filepath.Join(f.gitDir(), "fleet.yaml")
	for _, w := range f.Witnesses() {
		f.must(os.WriteFile(filepath.Join(f.Dir, w.Name, "fleet.yaml"), must(os.ReadFile(file)), 0o600))
	}
	live := slices.DeleteFunc(f.Clusters(), (*sandbox.Cluster).Killed)
	for _, c := range live {
		f.kubectlPrints(c.Name, "", []string{"apply", "-f", file})
	}
	for _, c := range live {
		f.kubectlPrints(c.Name, "", []string{"wait", "-f", file, "--timeout", "2m", "--for", `jsonpath={.status.conditions[?(@.type=="Quorum")].message}=` + voters + " voters reachable"})
	}
}
