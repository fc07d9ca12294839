package preflight

import (
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/pkg/contract"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// expect requires that a finding, as "Outcome Reason: message", begins with want. An empty want stands for no finding.
func expect(t *testing.T, name string, f contract.Finding, want string) {
	t.Helper()
	if got := string(f.Outcome) + " " + f.Reason + ": " + f.Message; !strings.HasPrefix(got, want) || want == "" && f.Outcome != "" {
		t.Errorf("%s: the finding is %q, want %q", name, got, want)
	}
}

func TestWhatADryRunShows(t *testing.T) {
	forbidden := func(why string) error {
		return apierrors.NewForbidden(corev1.Resource("pods"), PodName, errors.New(why))
	}
	for want, err := range map[string]error{
		"Failed FailedCreate: violates PodSecurity": forbidden("violates PodSecurity"),
		"Failed FailedCreate: failed quota":         forbidden("failed quota: q: must specify limits.cpu"),
		"Failed FailedCreate: admission webhook":    apierrors.NewBadRequest(`admission webhook "policy" denied the request`),
		"Unknown DryRunFailed: User baton cannot":   forbidden(`User baton cannot create resource "pods"`),
		"Unknown DryRunFailed: Internal error":      apierrors.NewInternalError(errors.New("failed calling webhook")),
		"Unknown DryRunFailed: connection refused":  errors.New("connection refused"),
		"Unknown FailedCreate: exceeded quota":      forbidden("exceeded quota: q"),
	} {
		expect(t, err.Error(), DryRun(err, false), want)
	}
	expect(t, "a quota that the workload's own pods fill", DryRun(forbidden("exceeded quota: q"), true), "")
}

func TestThePodGetsTheUsersAndPullSecretsThatAdmissionGives(t *testing.T) {
	const given = `imagePullSecrets: [{name: account}], securityContext: {fsGroup: 7}, containers: [{name: app, securityContext: {runAsUser: 7}}`
	pod := parse[*corev1.Pod](t, `spec: {containers: [{name: app}]}`)
	Adopt(pod, parse[*corev1.Pod](t, `spec: {`+given+`, {name: proxy}]}`))
	if !reflect.DeepEqual(pod, parse[*corev1.Pod](t, `spec: {`+given+`]}`)) {
		t.Errorf("the pod is %v", pod)
	}
}

func TestASecretThatTheCSIDriverMayCreateIsOnlyADoubt(t *testing.T) {
	synced := parse[*corev1.Pod](t, `spec: {volumes: [{name: vault, csi: {driver: secrets-store.csi.k8s.io}}]}`)
	missing := Failure("CreateContainerConfigError", `secret "db" not found`)
	expect(t, "with the driver", Excuse(missing, synced), "Unknown")
	expect(t, "without it", Excuse(missing, &corev1.Pod{}), "Failed")
	expect(t, "another fault", Excuse(Failure("ErrImagePull", "not found"), synced), "Failed")
}

func TestWhichCausesWillNotMend(t *testing.T) {
	for cause, want := range map[string]bool{
		`ErrImagePull: failed to resolve reference "app:typo": not found`:                     true,
		`CreateContainerConfigError: couldn't find key url in Secret shop/db`:                 true,
		`FailedMount: MountVolume.SetUp failed for volume "key" : secret "key" not found`:     true,
		`FailedCreate: Error creating: pods "web-" is forbidden: exceeded quota: compute`:     true,
		`Unschedulable: 0/3 nodes are available: persistentvolumeclaim "data" not found`:      true,
		`Unschedulable: 0/3 nodes are available: 3 Insufficient cpu`:                          false,
		`FailedMount: driver name ebs not found in the list of registered CSI drivers`:        false,
		`ErrImagePull: pull QPS exceeded`:                                                     false,
		`ImagePullBackOff: unexpected status: 429 Too Many Requests`:                          false,
		`FailedMount: failed to sync secret cache: timed out waiting for the condition`:       false,
		`CreateContainerConfigError: failed to prepare subPath for volumeMount "baton-guard"`: false,
		`CrashLoopBackOff: container app keeps exiting with code 1 (Error)`:                   false,
		``: false,
	} {
		if WillNotMend(cause) != want {
			t.Errorf("%q: want %t", cause, want)
		}
	}
}

const ready = `status: {conditions: [{type: Ready, status: "True"}], allocatable: {cpu: 4, pods: 10}}`

func TestWhichNodesFit(t *testing.T) {
	nodes := parse[[]corev1.Node](t, `[{metadata: {name: plain}, `+ready+`}, {metadata: {name: down, labels: {pool: down}}},
		{metadata: {name: gpu, labels: {pool: gpu}}, spec: {taints: [{key: gpu, effect: NoSchedule}]}, `+ready+`}]`)
	for spec, want := range map[string]string{
		``:                                  "plain",
		`tolerations: [{operator: Exists}]`: "plain gpu",
		`nodeSelector: {pool: gpu}`:         "0/3 nodes are available: 2 node(s) didn't match Pod's node affinity/selector, 1 node(s) had untolerated taint gpu",
		`nodeName: down`:                    "0/3 nodes are available: 2 node(s) didn't match Pod's node affinity/selector, 1 node(s) were not Ready",
		`nodeName: plain, containers: [{name: a, resources: {requests: {cpu: 5}}}]`: "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) didn't match Pod's node affinity/selector",
	} {
		fitting, f := FittingNodes(parse[*corev1.Pod](t, "spec: {"+spec+"}"), nodes)
		var names []string
		for _, node := range fitting {
			names = append(names, node.Name)
		}
		if got := strings.Join(names, " ") + f.Message; got != want {
			t.Errorf("%s: %q, want %q", spec, got, want)
		}
	}
}

func TestCapacityCountsOnlyThePodsThatWouldStay(t *testing.T) {
	const large = `containers: [{name: a, resources: {requests: {cpu: 3}}}]`
	nodes := parse[[]*corev1.Node](t, `[{metadata: {name: a}, `+ready+`}, {metadata: {name: b}, `+ready+`}]`)
	for other, want := range map[string]string{
		`{spec: {` + large + `}}`:               "Failed InsufficientCapacity: the nodes have room for 2 of its 4 pods: Insufficient cpu",
		`{spec: {priority: -1, ` + large + `}}`: "",
		`{metadata: {deletionTimestamp: "2027-01-01T00:00:00Z"}, spec: {` + large + `}}`: "",
	} {
		pod := parse[*corev1.Pod](t, `spec: {containers: [{name: a, resources: {requests: {cpu: 1}}}]}`)
		expect(t, other, Capacity(pod, 4, nodes, func(string) ([]corev1.Pod, error) { return parse[[]corev1.Pod](t, "["+other+"]"), nil }), want)
	}
}

func TestWhichClaimsCanBind(t *testing.T) {
	storage := parse[Storage](t, `{
		Claims: [{metadata: {name: bound}, status: {phase: Bound}}, {metadata: {name: lost}, status: {phase: Lost}}, {metadata: {name: data-db-0}, status: {phase: Bound}},
			{metadata: {name: waits}, spec: {storageClassName: zonal}}, {metadata: {name: unbound}, spec: {storageClassName: eager}}, {metadata: {name: typo}, spec: {storageClassName: gp9}}],
		Classes: [{metadata: {name: zonal}, provisioner: csi, volumeBindingMode: WaitForFirstConsumer}, {metadata: {name: eager}, provisioner: csi}],
		Volumes: [{spec: {storageClassName: manual}, status: {phase: Available}}]}`)
	for name, want := range map[string]string{
		"bound": "", "waits": "", "absent": `Failed Unschedulable: persistentvolumeclaim "absent" not found`, "lost": "Failed", "unbound": "Unknown",
		"typo": `Failed ProvisioningFailed: storageclass "gp9" not found`,
	} {
		template := parse[*corev1.PodTemplateSpec](t, `spec: {volumes: [{name: v, persistentVolumeClaim: {claimName: `+name+`}}]}`)
		expect(t, name, storage.Check(ClaimsOf(template, &appsv1.StatefulSet{}, 1)), want)
	}
	for spec, want := range map[string]string{
		"storageClassName: zonal": "", "storageClassName: manual": "", "": "Failed FailedBinding",
		"storageClassName: gp9": `Failed ProvisioningFailed: storageclass "gp9" not found, for claim "data-db-1"`,
	} {
		set := parse[*appsv1.StatefulSet](t, `{metadata: {name: db}, spec: {volumeClaimTemplates: [{metadata: {name: data}, spec: {`+spec+`}}]}}`)
		expect(t, spec, storage.Check(ClaimsOf(&set.Spec.Template, set, 2)), want)
	}
}

func TestWhichNetworkPoliciesBlockTheGuard(t *testing.T) {
	server := GuardServer{map[string]string{"name": "baton-system"}, map[string]string{"app": "baton"}, netip.MustParseAddrPort("10.1.2.3:7948")}
	for egress, blocks := range map[string]bool{
		`[]`: true, `[{}]`: false, `[{ports: [{port: 7948}]}]`: true, `[{ports: [{protocol: UDP, port: 53}]}]`: true,
		`[{ports: [{protocol: UDP, port: 7000, endPort: 8000}]}]`:                   false,
		`[{to: [{podSelector: {}}]}]`:                                               true,
		`[{to: [{namespaceSelector: {matchLabels: {name: baton-system}}}]}]`:        false,
		`[{to: [{namespaceSelector: {}, podSelector: {matchLabels: {app: dns}}}]}]`: true,
		`[{to: [{ipBlock: {cidr: 10.0.0.0/8}}]}]`:                                   false,
		`[{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8]}}]}]`:              true,
	} {
		policies := parse[[]networkingv1.NetworkPolicy](t, `[{metadata: {name: deny}, spec: {policyTypes: [Egress]}}, {metadata: {name: ingress}, spec: {policyTypes: [Ingress]}},
			{metadata: {name: web}, spec: {podSelector: {matchLabels: {app: web}}, policyTypes: [Egress], egress: `+egress+`}}]`)
		if got := server.BlockedBy(policies, map[string]string{"app": "web"}); blocks != slices.Equal(got, []string{"deny", "web"}) || !blocks && got != nil {
			t.Errorf("%s: it is blocked by %v", egress, got)
		}
	}
}

func TestWhatARehearsalPodShows(t *testing.T) {
	const unmounted = `{reason: FailedMount, message: secret "key" not found}`
	for _, c := range []struct {
		status, events, want string
		ended                bool
	}{
		{`containerStatuses: [{name: a, state: {terminated: {exitCode: 0}}}]`, "", "", true},
		{`containerStatuses: [{name: a, state: {waiting: {reason: ContainerCreating}}}]`, "", "", false},
		{`containerStatuses: [{name: a, state: {waiting: {reason: ErrImagePull, message: gone}}}]`, "", "Failed ErrImagePull: container a: gone", false},
		{`containerStatuses: [{name: a, state: {terminated: {exitCode: 3, message: wrong}}}]`, "", "Failed CannotRun: container a: wrong", true},
		{`containerStatuses: [{name: a, state: {terminated: {exitCode: 2}}}]`, "", "Unknown PodFailed", true},
		{`initContainerStatuses: [{name: baton-guard-install, state: {waiting: {reason: ErrImagePull}}}]`, "", "Unknown ErrImagePull", false},
		{`initContainerStatuses: [{name: baton-guard, started: false, state: {running: {}}}]`, "", "Failed GuardHolding", false},
		{`phase: Failed, reason: OutOfpods`, "", "Unknown OutOfpods", true},
		{``, unmounted + ", {reason: FailedMount, message: timed out}", `Failed FailedMount: secret "key" not found`, false},
		{``, unmounted + ", {reason: Pulling}", "", false},
	} {
		f, ended := Judge(parse[*corev1.Pod](t, "{spec: {containers: [{name: a}]}, status: {"+c.status+"}}"), parse[[]corev1.Event](t, "["+c.events+"]"))
		if expect(t, c.status+c.events, f, c.want); ended != c.ended {
			t.Errorf("%s%s: ended is %t", c.status, c.events, ended)
		}
	}
}

func TestARehearsalPodThatAWebhookWouldChangeIsNotCreated(t *testing.T) {
	sent := parse[*corev1.Pod](t, `spec: {containers: [{name: a, command: [guard]}]}`)
	for spec, want := range map[string]string{
		`containers: [{name: a, command: [guard], image: mirrored}]`:                                                          "",
		`containers: [{name: a, command: [guard], volumeMounts: [{name: ca}]}], volumes: [{name: ca, configMap: {name: ca}}]`: "",
		`containers: [{name: a, command: [guard], volumeMounts: [{name: token}]}], volumes: [{name: token, projected: {}}]`:   "Unknown",
		`containers: [{name: a, command: [guard]}], initContainers: [{name: proxy}]`:                                          "Unknown",
		`containers: [{name: a, command: [wrapper, guard]}]`:                                                                  "Unknown",
	} {
		expect(t, spec, Tampering(sent, parse[*corev1.Pod](t, "spec: {"+spec+"}")), want)
	}
}
