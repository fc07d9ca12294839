package enforce

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"gomodules.xyz/jsonpatch/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/workload"
	"github.com/baton-k8s/baton/pkg/workload/inject"
	"github.com/baton-k8s/baton/test/controlplane"
)

// All the other tests show that the policies allow what Baton writes. These show what they refuse.

// asBaton returns a client with the token of Baton's ServiceAccount. Its field manager is the one that skips Baton's webhook.
func (s *fixture) asBaton() client.Client {
	api, err := client.New(plane.BatonConfig, client.Options{Scheme: plane.Client.Scheme(), FieldOwner: workload.ManagerDirect})
	s.must(err)
	return api
}

// patchAsBaton makes a dry run of a merge patch, which is given in YAML.
func (s *fixture) patchAsBaton(object, patch string) error {
	data, err := sigsyaml.YAMLToJSON([]byte(patch))
	s.must(err)
	return s.asBaton().Patch(s.Context(), s.get(object), client.RawPatch(types.MergePatchType, data), client.DryRunAll)
}

func (s *fixture) wantRefusal(what string, err error, text string) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		s.Errorf("%s: got %v, want a refusal with %q", what, err, text)
	}
}

func TestBatonsAccountChangesOnlyWhatItParks(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	gated := barePod("app").labelled(unlabelled)
	gated.spec += ", schedulingGates: [{name: example.com/queue}, {name: baton.dev/standby}]"
	s.apply(deployment("web", 0), manifest{kind: "DaemonSet", name: "agent", podSpec: "nodeSelector: {pool: none}"}, yearly("report"), gated)
	var crowd strings.Builder
	for i := range 20000 { // Enough to exhaust CEL's budget, were each one looked at.
		fmt.Fprintf(&crowd, "k%d: x,", i)
	}
	const image = "spec: {template: {spec: {containers: [{name: app, image: other}]}}}"
	for _, c := range [][3]string{
		{"Deployment/web", image, "change spec.template"},
		{"Deployment/web", "spec: {template: {spec: {containers: [{name: app, image: app, command: [sh]}]}}}", "change spec.template"},
		{"Deployment/web", "spec: {template: {spec: {volumes: [{name: node, hostPath: {path: /}}]}}}", "change spec.template"},
		{"Deployment/web", "spec: {replicas: 1, template: {spec: {serviceAccountName: admin}}}", "change spec.template"},
		{"Deployment/web", "spec: {paused: true}", "change spec.paused"},
		{"Deployment/web", `metadata: {annotations: {baton.dev/guard: "false"}}`, "change annotation baton.dev/guard"},
		{"Deployment/web", "metadata: {labels: {baton.dev/group: null}}", "change label baton.dev/group"},
		{"Deployment/web", "metadata: {finalizers: [example.com/keep]}", "change metadata.finalizers"},
		{"Deployment/web", "metadata: {labels: {" + crowd.String() + "}}\n" + image, "change spec.template"},
		{"DaemonSet/agent", image, "change spec.template.spec.containers"},
		{"DaemonSet/agent", "spec: {template: {spec: {nodeSelector: null}}}", "change node selector pool"},
		{"DaemonSet/agent", "spec: {template: {metadata: {annotations: {inject: this}}}}", "change spec.template.metadata"},
		{"CronJob/report", "spec: {jobTemplate: {" + image + "}}", "change spec.jobTemplate"},
		{"CronJob/report", `spec: {schedule: "* * * * *"}`, "change spec.schedule"},
		{"Pod/app", "metadata: {labels: {app: other}}", "change label app"},
		{"Pod/app", "spec: {schedulingGates: null}", "remove a scheduling gate"},
	} {
		s.wantRefusal(fmt.Sprintf("%s, %.100s", c[0], c[1]), s.patchAsBaton(c[0], c[1]), "Baton may not "+c[2])
	}
	podImage := client.RawPatch(types.StrategicMergePatchType, []byte(`{"spec": {"containers": [{"name": "app", "image": "other"}]}}`))
	s.wantRefusal("a pod's image", s.asBaton().Patch(t.Context(), s.get("Pod/app"), podImage), "Baton may not change spec.containers")
	s.must(s.patchAsBaton("Deployment/web", "spec: {replicas: 2}"))
	s.must(s.patchAsBaton("Pod/app", "spec: {schedulingGates: [{name: example.com/queue}]}"))

	spec := v1alpha1.FailoverOrderSpec{Action: v1alpha1.ActionForce, Group: s.name, Cluster: "here", Force: &v1alpha1.Force{OthersAreStopped: true}}
	s.wantRefusal("an order", s.asBaton().Create(t.Context(), &v1alpha1.FailoverOrder{ObjectMeta: metav1.ObjectMeta{Name: s.name}, Spec: spec}), `needs the verb "force"`)
}

// refusesOtherFieldsOf checks the confinement of an object of a declared kind. The API server may take 30 s to notice the CRD of FailoverKinds.
func (s *fixture) refusesOtherFieldsOf(object string, patches map[string]string) {
	s.Helper()
	s.wait("the policy for declared kinds", func() bool { return s.patchAsBaton(object, "spec: {image: other}") != nil })
	for patch, field := range patches {
		s.wantRefusal(patch, s.patchAsBaton(object, patch), "Baton may not change "+field)
	}
}

func TestBatonsAccountCreatesOnlyPodsThatRunItsProgram(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	original := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: s.name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}}}
	create := func(change func(pod *corev1.PodSpec, app *corev1.Container)) error {
		pod := inject.Rehearsal(original, inject.SidecarConfig{Image: "baton"}, true)
		pod.GenerateName = "rehearsal-"
		change(&pod.Spec, &pod.Spec.Containers[0])
		return s.asBaton().Create(t.Context(), pod)
	}
	mount := func(path string, source corev1.VolumeSource) func(*corev1.PodSpec, *corev1.Container) {
		return func(pod *corev1.PodSpec, app *corev1.Container) {
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: "extra", VolumeSource: source})
			app.VolumeMounts = append(app.VolumeMounts, corev1.VolumeMount{Name: "extra", MountPath: path})
		}
	}
	configMap := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "program"}}}
	token := corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}}}}}
	shell := &corev1.ExecAction{Command: []string{"sh"}}
	s.wait("a rehearsal pod is admitted", func() bool { return create(func(*corev1.PodSpec, *corev1.Container) {}) == nil })
	for i, c := range []struct {
		refusal string
		change  func(pod *corev1.PodSpec, app *corev1.Container)
	}{
		{"only Baton's program", func(_ *corev1.PodSpec, app *corev1.Container) { app.Command = shell.Command }},
		{"only Baton's program", func(_ *corev1.PodSpec, app *corev1.Container) { app.Command = nil }},
		{"only Baton's program", func(_ *corev1.PodSpec, app *corev1.Container) { app.VolumeMounts = nil }},
		{"only Baton's program", mount("/baton-guard/bin/guard", configMap)},
		{"only Baton's program", mount("/tmp/../baton-guard//bin", configMap)},
		{"only Baton's program", func(pod *corev1.PodSpec, _ *corev1.Container) {
			mount("/guard", configMap)(pod, &pod.InitContainers[0])
		}},
		{"only Baton's program", func(pod *corev1.PodSpec, _ *corev1.Container) {
			pod.Volumes[len(pod.Volumes)-1].VolumeSource = configMap
		}},
		{"probes and hooks", func(_ *corev1.PodSpec, app *corev1.Container) {
			app.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: shell}}
		}},
		{"probes and hooks", func(_ *corev1.PodSpec, app *corev1.Container) {
			app.LivenessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: shell}}
		}},
		{"Baton's own image", func(pod *corev1.PodSpec, _ *corev1.Container) { pod.InitContainers[1].Image = "other" }},
		{"no token", func(pod *corev1.PodSpec, _ *corev1.Container) { pod.AutomountServiceAccountToken = nil }},
		{"no token", mount("/run/token", token)},
		{"nothing of its node", mount("/mnt/node", corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}})},
		{"no privilege", func(_ *corev1.PodSpec, app *corev1.Container) {
			app.SecurityContext = &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"SYS_ADMIN"}}}
		}},
	} {
		s.wantRefusal(fmt.Sprint("case ", i), create(c.change), c.refusal)
	}
	original.Name = "ordinary"
	s.wantRefusal("an ordinary pod", s.asBaton().Create(t.Context(), original), "only rehearsal pods")

	probe := inject.Probe("", "192.0.2.1:7948", inject.SidecarConfig{Image: "baton"})
	probe.Namespace = controlplane.Namespace
	probe.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "baton-identity"}}}}
	s.wantRefusal("a probe pod with a Secret", s.asBaton().Create(t.Context(), probe), "Baton's own Secrets")
}

func TestBatonsAccountCreatesOnlyRunsOfStepJobs(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(stepJob("promote", "OnActivate"), manifest{kind: "Job", name: "ordinary", spec: "suspend: true"})
	runOf := func(name string) *batchv1.Job {
		template, err := plane.Clientset.BatchV1().Jobs(s.name).Get(t.Context(), name, metav1.GetOptions{})
		s.must(err)
		run := workload.NewRun(template, s.name, contract.JobRun{Move: "start-1", To: "here"})
		run.Spec.Template.Spec.Containers[0].Image, run.Spec.Template.Spec.ServiceAccountName = "other", "admin"
		return run
	}
	unowned := runOf("promote")
	unowned.OwnerReferences = nil
	for _, job := range []*batchv1.Job{unowned, runOf("ordinary")} {
		s.wantRefusal(job.Name, s.asBaton().Create(t.Context(), job), "only runs of a step Job")
	}
	run := runOf("promote")
	s.must(s.asBaton().Create(t.Context(), run, client.DryRunAll))
	if pod := run.Spec.Template.Spec; pod.Containers[0].Image != "app" || pod.ServiceAccountName != "" || pod.Containers[0].Env[2].Value != "here" {
		t.Errorf("the run has the pod %+v, want that of its step Job", pod)
	}
}

// countCall is a change that differs each time, even when a webhook is called again for one request.
func countCall() jsonpatch.Operation {
	return add("/metadata/labels/call", fmt.Sprintf(`"%d"`, mutatorCalls.Add(1)))
}

var mutatorCalls atomic.Int64

// rewriteImages has a webhook give each Deployment a new image and a new label on every update.
func (s *fixture) rewriteImages() {
	const entry = "reinvocationPolicy: IfNeeded, failurePolicy: Ignore, rules: [{operations: [UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments]}]"
	addMutator(s, "mirror", entry, func(*struct{}) []jsonpatch.Operation {
		return []jsonpatch.Operation{add("/spec/template/spec/containers/0/image", `"mirror/app"`), countCall()}
	})
	s.wait("Baton's policy refuses what the webhook changes", func() bool {
		return strings.Contains(fmt.Sprint(s.patchAsBaton("Deployment/web", "{}")), "Baton may not change")
	})
}

func TestAWebhookThatChangesEveryWriteBlocksNoParkAndNoRestore(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(deployment("web", 1))
	s.waitPods(1)
	s.rewriteImages()
	s.setAction(contract.Park)
	s.becomes("Deployment/web", replicas, "0")
	s.waitStopped()
	s.setAction(contract.Run)
	s.becomes("Deployment/web", record, absent)
	if image := s.waitPods(1)[0].Spec.Containers[0].Image; image != "app" {
		t.Errorf("the restore has changed the image to %s", image)
	}
	stale := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"resourceVersion": "1"}, "spec": {"replicas": 2}}`))
	s.wantRefusal("a second attempt with an old version", s.asBaton().Patch(t.Context(), s.get("Deployment/web"), stale, client.FieldValidation("Ignore")), "has been modified")
}

func TestARehearsalFindsARestoreThatNeedsAnotherWebhooksChange(t *testing.T) {
	t.Parallel()
	s := newRehearsingStandby(t)
	s.apply(deployment("web", 1))
	s.waitRehearsal(contract.Passed)
	s.forbid("mirror-only", "apiGroups: [apps], operations: [UPDATE], resources: [deployments]", "object.spec.template.spec.containers[0].image == 'mirror/app'",
		"annotate", "deployment/web", "probe=1")
	s.rewriteImages()
	s.rehearseAgain()
	s.waitRehearsal(contract.Failed, "CannotRestore", "change to spec.template; if that is the cause, write the object once yourself")
	s.kubectl("", "annotate", "deployment/web", "written=1")
	s.waitRehearsal(contract.Passed)
}

func TestAnOperatorsWebhookMayChangeTheFieldsThatItsKindLists(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	declare := func(fields string) {
		s.apply(yaml(`{apiVersion: baton.dev/v1alpha1, kind: FailoverKind, metadata: {name: mills.example.com}, spec: {field: /spec/mode, parkedValue: sleep, operatorFields: [` + fields + `]}}`))
	}
	s.grantBaton("mills")
	out, _ := s.try(`{apiVersion: baton.dev/v1alpha1, kind: FailoverKind, metadata: {name: mills.example.com},
		spec: {field: /spec/mode, parkedValue: sleep, operatorFields: [/spec/wheels/0/mode]}}`, "create", "-f-")
	s.mentions(out, "name the list itself")
	declare("")
	s.define("Mill", "")
	const object, rule = "Mill/flour", "operations: [UPDATE], apiGroups: [example.com], resources: [mills]"
	s.applySoon(manifest{kind: "Mill", name: "flour", spec: "mode: fast, wheel: {mode: fast, size: 1}"})
	s.forbid("one-mode", rule, "object.spec.wheel.mode == object.spec.mode", "patch", "mill/flour", "--type=merge", `--patch={"spec": {"mode": "slow"}}`)
	type mill struct{ Spec struct{ Mode string } }
	addMutator(s, "mills", "failurePolicy: Ignore, rules: [{apiVersions: [v1], "+rule+"}]", func(m *mill) []jsonpatch.Operation {
		return []jsonpatch.Operation{jsonpatch.NewOperation("add", "/spec/wheel/mode", m.Spec.Mode)}
	})
	s.wait("the operator's webhook and Baton's policy", func() bool {
		return strings.Contains(fmt.Sprint(s.patchAsBaton(object, "spec: {mode: slow}")), "Baton may not change spec.wheel")
	})

	s.setAction(contract.Park)
	s.wait("the field is named", func() bool {
		return strings.Contains(s.problem("CannotPark"), "change to spec.wheel; if that is the cause, write the object once yourself, or list the field")
	})
	declare("/spec/wheel/mode")
	s.becomes(object, "spec", "map[mode:sleep wheel:map[mode:sleep size:1]]")
	s.setAction(contract.Run)
	s.becomes(object, "spec", "map[mode:fast wheel:map[mode:fast size:1]]")
	s.refusesOtherFieldsOf(object, map[string]string{"spec: {wheel: {size: 2}}": "spec.wheel.size"})
}

// The webhook here also makes a change that Baton must undo, which shows that the undoing spares archive_mode.
func TestCloudNativePGsWebhookMayChangeTheArchiveModeWithTheRole(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.defineDatabase("Cluster")
	const object, rule = "Cluster/orders", "operations: [UPDATE], apiGroups: [postgresql.cnpg.io], resources: [clusters]"
	s.apply(manifest{kind: "Cluster", name: "orders", spec: "replica: {self: here, primary: there, source: there}, postgresql: {parameters: {archive_mode: there}}"})
	for patch, field := range map[string]string{"parameters: {archive_command: sh}": "parameter archive_command", "pg_hba: [trust]": "spec.postgresql.pg_hba"} {
		s.wantRefusal(patch, s.patchAsBaton(object, "spec: {postgresql: {"+patch+"}}"), "Baton may not change "+field)
	}
	s.forbid("fixed-parameter", rule, "object.spec.postgresql.parameters.archive_mode == object.spec.replica.primary",
		"patch", "clusters.postgresql.cnpg.io/orders", "--type=merge", `--patch={"spec": {"postgresql": {"parameters": {"archive_mode": "off"}}}}`)
	type cluster struct {
		Spec struct{ Replica struct{ Primary string } }
	}
	addMutator(s, "cnpg", "failurePolicy: Ignore, rules: [{apiVersions: [v1], "+rule+"}]", func(c *cluster) []jsonpatch.Operation {
		return []jsonpatch.Operation{jsonpatch.NewOperation("add", "/spec/postgresql/parameters/archive_mode", c.Spec.Replica.Primary), countCall()}
	})
	s.wait("the operator's webhook", func() bool { return s.patchAsBaton(object, "{}") != nil })

	s.lead(2, contract.Grant{Key: s.key(cnpgKey + "orders"), Token: "theirs"})
	s.becomes(object, primaryName, "here")
	s.is(object, "spec postgresql parameters archive_mode", "here")
}
