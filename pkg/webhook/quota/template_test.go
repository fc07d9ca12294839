package quota

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func fromYAML[T corev1.PodTemplateSpec | corev1.ResourceQuota | []corev1.LimitRangeItem](t *testing.T, text string) T {
	t.Helper()
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func podTemplate(t *testing.T, spec string) *corev1.PodTemplateSpec {
	t.Helper()
	return new(fromYAML[corev1.PodTemplateSpec](t, "spec: {"+spec+"}"))
}

func TestATemplateSaysWhyItsPodsCannotBeGuarded(t *testing.T) {
	if got := ReadTemplate(podTemplate(t, `hostPID: true, containers: [{name: a}]`)); got.Obstacle == "" {
		t.Error("a template with hostPID has no obstacle")
	}
	if got := ReadTemplate(podTemplate(t, `containers: [{name: a}]`)); got.Obstacle != "" {
		t.Errorf("a plain template has the obstacle %q", got.Obstacle)
	}
}

func TestTemplatesThatCostTheSameShareTheirOutline(t *testing.T) {
	a := ReadTemplate(podTemplate(t, `containers: [{name: a, image: one, env: [{name: A}], resources: {limits: {cpu: 1}}}]`))
	b := ReadTemplate(podTemplate(t, `containers: [{name: b, image: two, resources: {limits: {cpu: 1}}}], volumes: [{name: data}]`))
	c := ReadTemplate(podTemplate(t, `containers: [{name: b, image: two, resources: {limits: {cpu: 2}}}]`))
	if *a != *b || *b == *c {
		t.Errorf("equal costs are shared: %t; different costs are shared: %t", *a == *b, *b == *c)
	}
}
