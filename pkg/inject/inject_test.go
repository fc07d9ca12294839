package inject

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"
)

var kit = Kit{Image: "baton", Address: "10.0.0.1:7948", Key: "key", PullSecrets: []corev1.LocalObjectReference{{Name: "pull"}}}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(text string) *corev1.Pod {
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(text), &pod); err != nil {
		panic(err)
	}
	return &pod
}

func podWith(spec string) *corev1.Pod { return parse("spec: {" + spec + "}") }

func TestWhoGuards(t *testing.T) {
	for spec, want := range map[string][]int64{
		`containers: [{name: a}]`: {0},
		`securityContext: {runAsUser: 7, runAsNonRoot: true}, containers: [{name: a}, {name: b}]`:                         {7},
		`securityContext: {runAsUser: 7}, containers: [{name: a, securityContext: {runAsUser: 8}}, {name: b}]`:            {8, 7},
		`containers: [{name: a, securityContext: {runAsUser: 7}}], initContainers: [{name: chown}]`:                       {0},
		`containers: [{name: a, securityContext: {runAsNonRoot: true}}, {name: b, securityContext: {runAsUser: 0}}]`:      {0},
		`containers: [{name: a}], initContainers: [{name: sysctl, securityContext: {privileged: true}}]`:                  {0},
		`containers: [{name: a, command: [/initialize, --skill, "1"], args: ["kill -1 $pid; kill 12; cat /proc/12/io"]}]`: {0},
	} {
		old := podWith(spec + `, volumes: [{name: data}], imagePullSecrets: [{name: own}]`)
		plan := NewPlan(old)
		if plan.Obstacle != "" || !slices.Equal(plan.users, want) {
			t.Errorf("%s: %+v, want guards as %v", spec, plan, want)
			continue
		}
		direct := old.DeepCopy()
		plan.Apply(direct, "payments", kit)
		patch := must(jsonpatch.DecodePatch(must(json.Marshal(plan.Patch(old, "payments", kit)))))
		pod := parse(string(must(patch.Apply(must(json.Marshal(old))))))
		if !equality.Semantic.DeepEqual(pod, direct) {
			t.Errorf("%s: the patch gives\n%s", spec, must(yaml.Marshal(pod)))
		}
		for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers[len(want):]) {
			if len(c.VolumeMounts) != 1 || c.VolumeMounts[0].SubPath != "gate" {
				t.Errorf("%s: container %s mounts %+v, want one gate", spec, c.Name, c.VolumeMounts)
			}
		}
		if s := Look(pod); !s.Armed() || s.Group != "payments" || s.Key != "key" || s.Form != plan.Form {
			t.Errorf("%s: it is seen as %+v", spec, s)
		}
	}
}

func TestObstacles(t *testing.T) {
	for spec, want := range map[string]string{
		`hostPID: true, containers: [{name: a}]`:                                                       "hostPID",
		`shareProcessNamespace: false, containers: [{name: a}]`:                                        "shareProcessNamespace",
		`os: {name: windows}, containers: [{name: a}]`:                                                 "Linux",
		`securityContext: {runAsNonRoot: true}, containers: [{name: a}]`:                               "set runAsUser",
		`containers: [{name: a, command: [/sbin/init]}]`:                                               "PID 1",
		`containers: [{name: a, args: [/lib/systemd/systemd]}]`:                                        "PID 1",
		`containers: [{name: a, command: [sh, -c, "cron >/proc/1/fd/1"]}]`:                             "PID 1",
		`containers: [{name: a, lifecycle: {preStop: {exec: {command: [sh, -c, "kill -s QUIT 1"]}}}}]`: "PID 1",
		`containers: [{name: a, livenessProbe: {exec: {command: [kill, "-0", "1"]}}}]`:                 "PID 1",
		`containers: [{name: a, securityContext: {privileged: true}}]`:                                 "privileged",
		`containers: [{name: baton-guard}]`:                                                            "name begins",
		`containers: [{name: a, volumeMounts: [{name: v, mountPath: /baton.dev}]}]`:                    "mounts a volume",
	} {
		if got := NewPlan(podWith(spec)).Obstacle; !strings.Contains(got, want) {
			t.Errorf("%s: the obstacle is %q, want one with %q", spec, got, want)
		}
	}
}

func TestAnAppArmorAnnotationIsAnObstacleToo(t *testing.T) {
	for profile, want := range map[string]bool{"localhost/strict": true, "runtime/default": false} {
		pod := podWith(`containers: [{name: a}]`)
		pod.Annotations = map[string]string{"container.apparmor.security.beta.kubernetes.io/a": profile}
		if got := NewPlan(pod).Obstacle; strings.Contains(got, "AppArmor") != want {
			t.Errorf("%s: the obstacle is %q", profile, got)
		}
	}
}

func TestACanaryEndsWithItsOwnContainer(t *testing.T) {
	for state, want := range map[string]string{
		`{running: {}}`: "running", `{terminated: {exitCode: 0}}`: "", `{terminated: {exitCode: 1, message: "no signal\n"}}`: "no signal",
	} {
		ended, got := CanaryResult(parse(`status: {phase: Running, containerStatuses: [{name: proxy, state: {running: {}}}, {name: canary, state: ` + state + `}]}`))
		if !ended {
			got = "running"
		}
		if got != want {
			t.Errorf("%s: %q, want %q", state, got, want)
		}
	}
}

func TestWhatAStatusShows(t *testing.T) {
	for status, want := range map[string]Sight{
		`initContainerStatuses: [{name: baton-guard, started: false, state: {running: {}}}]`:           {Holding: true},
		`initContainerStatuses: [{name: baton-guard, started: true, state: {running: {}}}]`:            {},
		`initContainerStatuses: [{name: baton-guard-2, state: {waiting: {reason: ImagePullBackOff}}}]`: {Fault: "ImagePullBackOff"},
		`initContainerStatuses: [{name: theirs, state: {waiting: {reason: ImagePullBackOff}}}]`:        {},
		`containerStatuses: [{name: a, state: {waiting: {}}, lastState: {terminated: {exitCode: 1}}}]`: {Failing: "a"},
		`containerStatuses: [{name: a, state: {terminated: {exitCode: 0}}}]`:                           {},
	} {
		if s := Look(parse("status: {" + status + "}")); s.Holding != want.Holding || s.Fault != want.Fault || s.Failing != want.Failing {
			t.Errorf("%s is seen as %+v", status, s)
		}
	}
}
