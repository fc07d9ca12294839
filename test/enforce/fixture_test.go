package enforce

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
)

var serial atomic.Uint64

// A fixture is one test's namespace, and a group of the same name.
type fixture struct {
	*testing.T
	name    string
	verdict contract.Verdict
}

func newFixture(t *testing.T, action contract.Action) *fixture {
	t.Helper()
	s := &fixture{T: t, name: fmt.Sprintf("scene-%d", serial.Add(1))}
	s.verdict = contract.Verdict{Name: s.name, Inherited: true, Reason: "the test says so", Clusters: []string{"here", "there"}, Rules: contract.Rules{
		Namespaces: []string{s.name}, Strategy: contract.DestroyBeforeCreate, StopTimeout: 30 * time.Second,
	}}
	s.must(plane.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name}}))
	s.setAction(action)
	s.waitPodAdmission()
	return s
}

func (s *fixture) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// setAction gives every strategy one action, and publishes the verdict.
func (s *fixture) setAction(action contract.Action) {
	s.Helper()
	s.verdict.Actions = contract.Actions{DestroyBeforeCreate: action, CreateBeforeDestroy: action, CreateOnly: action}
	s.publish()
}

// publish gives the verdict a new Seq and returns once the replicas obey it. By
// default both do, and the one that admits is first.
func (s *fixture) publish(to ...*replica) {
	s.Helper()
	if to == nil {
		to = []*replica{follower, leader}
	}
	s.verdict.Seq = serial.Add(1)
	for _, r := range to {
		r.gossip.Set(s.verdict)
		s.wait(r.name+" echoes the verdict", func() bool { return r.report(s.verdict.Name).Seq == s.verdict.Seq })
	}
}

// lease lets the group run for so long, and then gives it stop to do so.
func (s *fixture) lease(run, stop time.Duration) {
	until := clock.Now().Add(run)
	s.verdict.Lease = &contract.Lease{RunUntil: until, StopBy: until.Add(stop)}
}

// setRemote makes the verdict say what another cluster reports. Keys are "Kind/name".
func (s *fixture) setRemote(r contract.Remote, workloads ...contract.Workload) {
	for _, w := range workloads {
		w.Key = s.key(w.Key)
		r.Workloads = append(r.Workloads, w)
	}
	slices.SortFunc(r.Workloads, func(a, b contract.Workload) int { return strings.Compare(a.Key, b.Key) })
	r.Cluster = "there"
	s.verdict.Remote = []contract.Remote{r}
}

func (s *fixture) key(object string) string { return strings.Replace(object, "/", "/"+s.name+"/", 1) }

func (s *fixture) report() contract.Report { return leader.report(s.verdict.Name) }

func (s *fixture) reported(object string) contract.Workload {
	for _, w := range s.report().Workloads {
		if w.Key == s.key(object) {
			return w
		}
	}
	return contract.Workload{}
}

func (s *fixture) problem(reason string) string {
	for _, p := range s.report().Problems {
		if p.Reason == reason {
			return p.Message
		}
	}
	return ""
}

func (s *fixture) wait(what string, ok func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("never happened: %s\nreport: %+v", what, s.report())
		}
	}
}

// waitStopped waits for the proof, and checks it.
func (s *fixture) waitStopped() {
	s.Helper()
	s.wait("the proof", func() bool { r := s.report(); return r.Stopped && r.Seq == s.verdict.Seq })
	if pods := s.pods(); len(pods) > 0 {
		s.Fatalf("the report says stopped, and pod %s exists", pods[0].Name)
	}
}

func (s *fixture) waitWaiting(text string) {
	s.Helper()
	s.wait("waiting for "+text, func() bool {
		r := s.report()
		if r.Stopped {
			s.Fatalf("the report says stopped, and should wait for %s", text)
		}
		return strings.Contains(r.Waiting, text)
	})
}

// pods returns those that have not finished and are not gated.
func (s *fixture) pods() []corev1.Pod {
	s.Helper()
	return slices.DeleteFunc(s.allPods(), func(p corev1.Pod) bool { return !mayRun(&p) })
}

func mayRun(p *corev1.Pod) bool {
	return p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed && len(p.Spec.SchedulingGates) == 0
}

// allPods leaves out rehearsal pods.
func (s *fixture) allPods() []corev1.Pod {
	s.Helper()
	list, err := plane.Clientset.CoreV1().Pods(s.name).List(s.Context(), metav1.ListOptions{LabelSelector: "!" + workload.LabelRehearsal})
	s.must(err)
	return list.Items
}

// waitGated waits until just so many pods are behind the scheduling gate.
func (s *fixture) waitGated(n int) {
	s.Helper()
	s.wait(fmt.Sprintf("%d gated pods", n), func() bool {
		return len(slices.DeleteFunc(s.allPods(), func(p corev1.Pod) bool { return len(p.Spec.SchedulingGates) == 0 || p.DeletionTimestamp != nil })) == n
	})
}

// standby makes the verdict that of a cluster whose group is active in another.
func (s *fixture) standby() {
	s.Helper()
	s.verdict.Standby, s.verdict.Active = true, []string{"there"}
	s.setAction(contract.Park)
}

func (s *fixture) activate() {
	s.Helper()
	s.verdict.Standby, s.verdict.Active, s.verdict.Lease = false, []string{"here"}, nil
	s.setAction(contract.Run)
}

// waitPodAdmission waits until the API server sends every new pod of the namespace to Baton.
func (s *fixture) waitPodAdmission() {
	s.Helper()
	s.wait("the entry for the namespace's pods", func() bool {
		derived, err := plane.Clientset.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(s.Context(), "baton-derived", metav1.GetOptions{})
		return err == nil && slices.ContainsFunc(derived.Webhooks, func(w admissionv1.MutatingWebhook) bool {
			return w.Name == "pods.baton.dev" && slices.Contains(w.NamespaceSelector.MatchExpressions[0].Values, s.name)
		})
	})
}

// restartReplicas ends both processes, calls meanwhile, and starts them again.
func (s *fixture) restartReplicas(meanwhile func()) {
	s.Helper()
	for _, r := range []*replica{leader, follower} {
		r.process.Kill()
		r.reports.Clear()
		defer func() { s.must(r.start(s.Context())) }()
	}
	meanwhile()
}

// forbid has a policy refuse some requests in the namespace, and returns once probe, a dry run, is refused.
func (s *fixture) forbid(name, rule, valid string, probe ...string) (allow func()) {
	s.Helper()
	s.apply(yaml(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: GROUP-`+name+`}, spec: {
			matchConstraints: {resourceRules: [{apiVersions: [v1], `+rule+`}]}, validations: [{expression: "`+valid+`", message: "`+name+`"}]}}`),
		yaml(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: GROUP-`+name+`}, spec: {
			policyName: GROUP-`+name+`, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: GROUP}}}}}`))
	inForce := func() bool {
		out, _ := s.try("", append(probe, "--dry-run=server")...)
		return strings.Contains(out, "denied request: "+name)
	}
	s.wait("the policy applies", inForce)
	return func() {
		s.kubectl("", "delete", "validatingadmissionpolicybinding", s.name+"-"+name)
		s.wait("the policy has ended", func() bool { return !inForce() })
	}
}

// demandReplicas refuses any Deployment with none.
func (s *fixture) demandReplicas() (allow func()) {
	s.Helper()
	return s.forbid("never-zero", "apiGroups: [apps], operations: [CREATE, UPDATE], resources: [deployments]", "object.spec.replicas > 0",
		"create", "deployment", "probe", "--image=app", "--replicas=0")
}

func (s *fixture) waitPods(n int) []corev1.Pod {
	s.Helper()
	var pods []corev1.Pod
	s.wait(fmt.Sprintf("%d running pods", n), func() bool {
		pods = s.pods()
		return len(pods) == n && !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.Status.Phase != corev1.PodRunning })
	})
	return pods
}

// deletePods runs kubectl delete pods, and waits until those very pods are gone. kubectl's own
// wait goes by name, and can last for ever if a StatefulSet makes a pod of that name at once.
func (s *fixture) deletePods(args ...string) {
	s.Helper()
	api := plane.Clientset.CoreV1().Pods(s.name)
	before, err := api.List(s.Context(), metav1.ListOptions{})
	s.must(err)
	deleted := strings.Fields(s.kubectl("", append([]string{"delete", "pods", "--wait=false", "--output=name"}, args...)...))
	for _, old := range before.Items {
		if slices.Contains(deleted, "pod/"+old.Name) {
			s.wait("pod "+old.Name+" to go", func() bool {
				now, err := api.Get(s.Context(), old.Name, metav1.GetOptions{})
				return apierrors.IsNotFound(err) || err == nil && now.UID != old.UID
			})
		}
	}
}

// waitLookups waits until scale requests and Jobs here go through admission.
func (s *fixture) waitLookups(request ...string) {
	s.Helper()
	s.wait("the derived entries", func() bool {
		out, _ := s.try("", append(request, "--dry-run=server")...)
		return strings.Contains(out, "is parked because")
	})
}

// try runs kubectl, and returns all that it printed.
func (s *fixture) try(stdin string, args ...string) (string, error) {
	s.waitFieldsReturned()
	cmd := exec.CommandContext(s.Context(), plane.Tools.Kubectl,
		append([]string{"--kubeconfig", plane.Kubeconfig, "--cache-dir", file("kubectl"), "--namespace", s.name}, args...)...)
	// An older kubectl takes input that begins with a brace for JSON.
	cmd.Stdin = strings.NewReader("---\n" + strings.ReplaceAll(stdin, "GROUP", s.name))
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (s *fixture) kubectl(stdin string, args ...string) string {
	s.Helper()
	out, err := s.try(stdin, args...)
	if err != nil {
		s.Fatalf("kubectl %v: %v\n%s", args, err, out)
	}
	return out
}

// tryApply is an unforced server-side apply. GROUP stands for the fixture's name.
func (s *fixture) tryApply(manifests ...fmt.Stringer) error {
	var all string
	for _, m := range manifests {
		all += m.String() + "\n---\n"
	}
	objects, err := controlplane.Decode([]byte(strings.ReplaceAll(all, "GROUP", s.name)))
	if err != nil {
		return err
	}
	s.waitFieldsReturned()
	return plane.Apply(s.Context(), objects...)
}

// waitFieldsReturned waits out the moment between a direct write and the return of
// its fields, in which an apply would conflict. A loaded machine makes the
// webhook slow enough for any write to be direct.
func (s *fixture) waitFieldsReturned() {
	s.Helper()
	var keys []string
	for _, w := range s.report().Workloads {
		keys = append(keys, w.Key)
	}
	for _, d := range s.report().Databases {
		keys = append(keys, d.Key)
	}
	for _, key := range keys {
		parts := strings.Split(key, "/")
		kind, _, _ := strings.Cut(parts[0], ".")
		s.wait("Baton lets go of "+key, func() bool {
			u := &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersions[kind], "kind": kind}}
			return plane.Client.Get(s.Context(), client.ObjectKey{Namespace: parts[1], Name: parts[2]}, u) != nil ||
				!slices.ContainsFunc(u.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == "baton-direct" && e.Subresource == "" })
		})
	}
}

func (s *fixture) apply(manifests ...fmt.Stringer) {
	s.Helper()
	s.must(s.tryApply(manifests...))
}

func (s *fixture) refused(manifest fmt.Stringer, causes ...string) {
	s.Helper()
	err := s.tryApply(manifest)
	if err == nil {
		s.Fatalf("admitted, and should be refused for %q", causes)
	}
	s.mentions(err.Error(), causes...)
}

func (s *fixture) mentions(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Fatalf("%q does not mention %q", text, part)
		}
	}
}

var apiVersions = map[string]string{
	"Deployment": "apps/v1", "StatefulSet": "apps/v1", "ReplicaSet": "apps/v1", "DaemonSet": "apps/v1",
	"CronJob": "batch/v1", "Job": "batch/v1", "ScaledObject": "keda.sh/v1alpha1", "ScaledJob": "keda.sh/v1alpha1",
	"Rollout": "argoproj.io/v1alpha1", "CronWorkflow": "argoproj.io/v1alpha1", "Worker": "example.com/v1",
	"Experiment": "argoproj.io/v1alpha1", "AnalysisRun": "argoproj.io/v1alpha1", "Workflow": "argoproj.io/v1alpha1", "Canary": "flagger.app/v1beta1",
	"Miner": "example.com/v1", "Mill": "example.com/v1", "ReplicationController": "v1", "Pod": "v1", "ConfigMap": "v1",
	"Cluster": "postgresql.cnpg.io/v1", "Ledger": "example.com/v1", "MariaDB": "k8s.mariadb.com/v1alpha1",
}

// get takes "Kind/name".
func (s *fixture) get(object string) *unstructured.Unstructured {
	s.Helper()
	kind, name, _ := strings.Cut(object, "/")
	u := &unstructured.Unstructured{Object: map[string]any{"apiVersion": apiVersions[kind], "kind": kind}}
	s.must(plane.Client.Get(s.Context(), client.ObjectKey{Namespace: s.name, Name: name}, u))
	return u
}

const absent = "<nil>"

// field takes a path whose steps are parted by spaces.
func (s *fixture) field(object, path string) string {
	s.Helper()
	value, _, _ := unstructured.NestedFieldNoCopy(s.get(object).Object, strings.Fields(path)...)
	return fmt.Sprint(value)
}

func (s *fixture) is(object, path, want string) {
	s.Helper()
	if got := s.field(object, path); got != want {
		s.Fatalf("%s has %s %s, want %s", object, path, got, want)
	}
}

func (s *fixture) becomes(object, path, want string) {
	s.Helper()
	s.wait(fmt.Sprintf("%s has %s %s", object, path, want), func() bool { return s.field(object, path) == want })
}

const (
	replicas = "spec replicas"
	suspend  = "spec suspend"
	record   = "metadata annotations baton.dev/parked"
)

// sum adds up the lines of the leader's metrics that start with prefix.
func (s *fixture) sum(prefix string) float64 { return s.sumOf(leader, prefix) }

func (s *fixture) sumOf(r *replica, prefix string) (total float64) {
	s.Helper()
	text, err := host.Get(context.WithoutCancel(s.Context()), r.url("/metrics"))
	s.must(err)
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, prefix) {
			n, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			total += n
		}
	}
	return total
}
