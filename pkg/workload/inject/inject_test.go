package inject

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

var config = SidecarConfig{Image: "baton", Address: "10.0.0.1:7948", Key: "key", PullSecrets: []corev1.LocalObjectReference{{Name: "pull"}}}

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

func TestWhatAStatusShows(t *testing.T) {
	for status, want := range map[string]GuardStatus{
		`initContainerStatuses: [{name: baton-guard, started: false, state: {running: {}}}]`:             {Holding: true},
		`initContainerStatuses: [{name: baton-guard, started: true, state: {running: {}}}]`:              {},
		`initContainerStatuses: [{name: baton-guard-2, state: {waiting: {reason: ImagePullBackOff}}}]`:   {Fault: "ImagePullBackOff"},
		`initContainerStatuses: [{name: baton-guard-install, state: {running: {}}}]`:                     {},
		`initContainerStatuses: [{name: baton-guard-install, state: {waiting: {reason: ErrImagePull}}}]`: {Fault: "ErrImagePull"},
		`initContainerStatuses: [{name: theirs, state: {waiting: {reason: ImagePullBackOff}}}]`:          {},
		`containerStatuses: [{name: a, state: {waiting: {}}, lastState: {terminated: {exitCode: 1}}}]`:   {Failing: "a"},
		`containerStatuses: [{name: a, state: {terminated: {exitCode: 0}}}]`:                             {},
	} {
		if s := ReadGuardStatus(parse("status: {" + status + "}")); s.Holding != want.Holding || s.Fault != want.Fault || s.Failing != want.Failing {
			t.Errorf("%s is seen as %+v", status, s)
		}
	}
}

func TestAFaultOfTheApplicationsImageIsNotTheGuards(t *testing.T) {
	pod := guarded(t, podWith(`securityContext: {runAsNonRoot: true}, containers: [{name: a, image: web}]`))
	for reason, want := range map[string]string{"ImagePullBackOff": "", "RunContainerError": "RunContainerError"} {
		pod.Status = parse(`status: {initContainerStatuses: [{name: baton-guard, state: {waiting: {reason: ` + reason + `}}}]}`).Status
		if got := ReadGuardStatus(pod).Fault; got != want {
			t.Errorf("%s: the fault is %q, want %q", reason, got, want)
		}
	}
}
