package inject

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestAGuardsResourcesFitThePodAndTheLimitRanges(t *testing.T) {
	const (
		unlimited  = `containers: [{name: a, resources: {requests: {cpu: 1}}}]`
		burstable  = `containers: [{name: a, resources: {requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2, memory: 1Gi}}}]`
		guaranteed = `containers: [{name: a, resources: {requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 1, memory: 1Gi}}}]`
		budgeted   = `resources: {requests: {cpu: 50m, memory: 1Gi}, limits: {cpu: 50m, memory: 1Gi}}, containers: [{name: a}]`
	)
	for name, c := range map[string]struct{ pod, limits, want string }{
		"BestEffort":   {`containers: [{name: a}]`, ``, `{}`},
		"no CPU limit": {unlimited, ``, `{"limits":{"memory":"48Mi"},"requests":{"cpu":"10m","memory":"16Mi"}}`},
		"Burstable":    {burstable, ``, `{"limits":{"cpu":"100m","memory":"48Mi"},"requests":{"cpu":"10m","memory":"16Mi"}}`},
		"Guaranteed":   {guaranteed, ``, `{"limits":{"cpu":"100m","memory":"48Mi"},"requests":{"cpu":"100m","memory":"48Mi"}}`},
		"a default limit is not left to apply": {unlimited, `{type: Container, default: {cpu: 2}}`,
			`{"limits":{"cpu":"100m","memory":"48Mi"},"requests":{"cpu":"10m","memory":"16Mi"}}`},
		"the highest minimum": {burstable, `{type: Container, min: {cpu: 50m, memory: 64Mi}}, {type: Container, min: {cpu: 20m}}`,
			`{"limits":{"cpu":"100m","memory":"64Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}`},
		"a minimum, and Guaranteed": {guaranteed, `{type: Container, min: {cpu: 200m}}`,
			`{"limits":{"cpu":"200m","memory":"48Mi"},"requests":{"cpu":"200m","memory":"48Mi"}}`},
		"the lowest maximum": {burstable, `{type: Container, max: {cpu: 80m}}, {type: Container, max: {cpu: 50m, memory: 32Mi}}`,
			`{"limits":{"cpu":"50m","memory":"32Mi"},"requests":{"cpu":"10m","memory":"16Mi"}}`},
		"a ratio": {burstable, `{type: Container, maxLimitRequestRatio: {cpu: 3, memory: 2, ephemeral-storage: 1}}`,
			`{"limits":{"cpu":"100m","ephemeral-storage":"64Mi","memory":"48Mi"},"requests":{"cpu":"34m","ephemeral-storage":"64Mi","memory":"24Mi"}}`},
		"the pod's ratio and maximum": {burstable, `{type: Pod, maxLimitRequestRatio: {cpu: 2}, max: {memory: 1056Mi}}`,
			`{"limits":{"cpu":"100m","memory":"32Mi"},"requests":{"cpu":"50m","memory":"16Mi"}}`},
		"a pod's own budget": {budgeted, ``, `{}`},
		"a pod's own budget, and defaults": {budgeted, `{type: Container, default: {cpu: 1}, defaultRequest: {cpu: 1, memory: 1Gi}}`,
			`{"limits":{"cpu":"50m"},"requests":{"cpu":"0","memory":"0"}}`},
	} {
		var limits []corev1.LimitRangeItem
		if err := yaml.UnmarshalStrict([]byte("["+c.limits+"]"), &limits); err != nil {
			t.Fatal(err)
		}
		if got := string(must(json.Marshal(resources(&podWith(c.pod).Spec, limits)))); got != c.want {
			t.Errorf("%s: the guard has %s, want %s", name, got, c.want)
		}
	}
}
