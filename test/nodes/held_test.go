//go:build nodes

package nodes_test

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/nodes"
)

const (
	guardPort    = 7948
	optOutAdvice = optOut + "=false"
)

// heldPods are apps that their guards keep from running. Each exists in one cluster only.
type heldPods struct {
	*scenario
	inEU, inAP *v1alpha1.FailoverGroup
	// The guard of unanswered never reaches Baton. The guards of cutOff reach it only until injectFaults.
	unanswered, cutOff app
	// pid1 fails unless it is PID 1, and Baton's image is missing from the node of unpullable.
	pid1, unpullable app
	batonImage       string
}

// prepareHeldPods makes the groups, for which it needs every voter. The rest needs only eu and ap.
func (s *scenario) prepareHeldPods() *heldPods {
	h := &heldPods{scenario: s, inEU: group("held", s.EU, s.AP), inAP: group("imageless", s.AP, s.EU)}
	h.inEU.Spec.Namespaces = []string{restricted, firewalled}
	h.inEU.Spec.TTL.Duration, h.inAP.Spec.TTL.Duration = defaultTTL, defaultTTL
	s.create(h.inEU, h.inAP)
	s.awaitOutput(s.EU, "get failovergroup "+h.inEU.Name, "Active")
	s.awaitOutput(s.AP, "get failovergroup "+h.inAP.Name, "Active")

	newApp := func(g *v1alpha1.FailoverGroup, namespace, name string, flags ...string) app {
		return app{nodes.Deployment(namespace, g.Name, nodes.Template(name, flags...)), g}
	}
	h.unanswered, h.cutOff = newApp(h.inEU, firewalled, "unanswered"), withUserOfImage(newApp(h.inEU, firewalled, "cut-off"))
	h.cutOff.addContainer("tini", nodes.TiniImage)
	h.pid1, h.unpullable = newApp(h.inEU, restricted, "pid-1", "-need-pid-1"), newApp(h.inAP, restricted, "unpullable")
	s.createIn(s.EU, h.cutOff.Deployment)
	for _, w := range writers(h.cutOff) {
		s.awaitOnly(w, "eu")
	}
	return h
}

func (s *scenario) createIn(c *nodes.Cluster, objects ...client.Object) {
	s.Helper()
	for _, object := range objects {
		s.created = append(s.created, object)
		s.must(c.Client.Create(s.Context(), clone(object)))
	}
}

// injectFaults breaks each app, or its guard.
func (h *heldPods) injectFaults() {
	ctx := h.Context()
	pods, err := h.AP.BatonPods(ctx)
	h.must(err)
	h.batonImage = pods[0].Spec.Containers[0].Image
	_, err = h.AP.Exec(ctx, "ctr", "--namespace=k8s.io", "images", "rm", h.batonImage)
	h.must(err)
	h.must(h.EU.DropNamespace(ctx, guardPort, firewalled))
	h.createIn(h.AP, h.unpullable.Deployment)
	h.createIn(h.EU, h.unanswered.Deployment, h.pid1.Deployment, job(h.inEU, "brief", "-exit-after=300ms"))
}

// check comes a minute or more after injectFaults. It requires that every pod still has its guard and says why
// it does not run, and that each runs once its fault is repaired.
func (h *heldPods) check() {
	h.subtest("what cannot be guarded is refused", func(s *scenario) { s.refusesHostPID(s.EU, h.inEU) })
	h.subtest("a short Job completes with a guard", func(s *scenario) {
		s.awaitOutput(s.EU, "get -n "+restricted+" job brief", "Complete")
		s.requireAlwaysGuarded(writer("brief"))
	})
	h.subtest("a guard that gets no answer holds its pod and says so", func(s *scenario) {
		for _, a := range []app{h.unanswered, h.cutOff} {
			s.awaitExplanation(s.EU, a, "GuardHolding", "NetworkPolicy")
		}
		s.requireNeverRan(h.unanswered)
		for _, w := range writers(h.cutOff) {
			if runs := s.Ledger.Runs(w.GetName()); len(runs) != 1 || len(runs.Running()) > 0 {
				s.Errorf("%s should have been stopped for good:%s", w, runs)
			}
		}
		s.must(s.EU.StopDropping(s.Context()))
	})
	h.subtest("a guard that cannot start holds its pod and says so", func(s *scenario) {
		s.awaitExplanation(s.AP, h.unpullable, "GuardCannotStart", "can be pulled")
		s.requireNeverRan(h.unpullable)
		s.must(s.AP.LoadBaton(s.Context(), h.batonImage))
	})
	h.subtest("a program that must be PID 1 fails until its owner opts out", func(s *scenario) {
		s.awaitExplanation(s.EU, h.pid1, "GuardMayInterfere", "must be PID 1", optOutAdvice)
		s.requireAlwaysGuarded(h.pid1)
		patch := `{"spec": {"template": {"metadata": {"annotations": {"` + optOut + `": "false"}}}}}`
		s.must(s.EU.Client.Patch(s.Context(), h.pid1.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(patch))))
		s.awaitOutput(s.EU, "logs -n "+restricted+" -l baton.dev/guarded=false,app="+h.pid1.Name+" --ignore-errors", "ledger: started in eu")
	})
	h.subtest("held pods run with their guards once the fault is repaired", func(s *scenario) {
		for c, apps := range map[*nodes.Cluster][]app{s.EU: {h.unanswered, h.cutOff}, s.AP: {h.unpullable}} {
			for _, w := range writers(apps...) {
				s.awaitOnly(w, c.Name)
				s.requireAlwaysGuarded(w)
			}
		}
		// With no container named, kubectl shows the application's log and not a guard's.
		s.awaitOutput(s.EU, "logs -n "+firewalled+" deployment/"+h.unanswered.Name, "ledger: started in eu")
	})
}

func (s *scenario) refusesHostPID(c *nodes.Cluster, g *v1alpha1.FailoverGroup) {
	d := nodes.Deployment(firewalled, g.Name, nodes.Template("host-pid"))
	d.Spec.Template.Spec.HostPID = true
	err := c.Client.Create(s.Context(), d.DeepCopy(), client.DryRunAll)
	if err == nil || !strings.Contains(err.Error(), "it sets hostPID") || !strings.Contains(err.Error(), optOutAdvice) {
		s.Errorf("The answer is %v", err)
	}
	d.Annotations = map[string]string{optOut: "false"}
	s.must(c.Client.Create(s.Context(), d, client.DryRunAll))
}

// awaitExplanation waits until an app's one pod has a warning of that reason, and both it and the group's Guarded condition have the texts.
func (s *scenario) awaitExplanation(c *nodes.Cluster, a app, reason string, texts ...string) {
	s.Helper()
	var pods corev1.PodList
	s.must(c.Client.List(s.Context(), &pods, client.InNamespace(a.Namespace), client.MatchingLabels(a.Spec.Template.Labels)))
	if len(pods.Items) != 1 || pods.Items[0].Labels["baton.dev/guarded"] != "true" || pods.Items[0].Annotations[optOut] != "" {
		s.Fatalf("%s should have one pod, whose guard has not been released: %+v", a.Name, pods.Items)
	}
	s.awaitOutput(c, "get events -n "+a.Namespace+" --field-selector type=Warning,reason="+reason+",involvedObject.name="+pods.Items[0].Name, texts...)
	s.awaitOutput(c, "get failovergroup "+a.group.Name+` -o jsonpath={.status.conditions[?(@.type=="Guarded")].message}`, append(texts, a.Namespace+"/"+a.Name)...)
}

func (s *scenario) requireNeverRan(a app) {
	s.Helper()
	if runs := s.Ledger.Runs(a.Name); len(runs) > 0 {
		s.Errorf("%s ran:%s", a.Name, runs)
	}
}

// requireAlwaysGuarded requires that a workload has run, and each time could read what a guard publishes.
func (s *scenario) requireAlwaysGuarded(w named) {
	s.Helper()
	runs := s.Ledger.Runs(w.GetName())
	if len(runs) == 0 {
		s.Errorf("%s has not run", w.GetName())
	}
	for _, run := range runs {
		if run.First.Token.Term == "" {
			s.Errorf("%s ran with no guard in pod %s", w.GetName(), run.Pod)
		}
	}
}
