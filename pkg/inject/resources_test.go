package inject

import (
	"encoding/json"
	"testing"
)

func TestResourcesFollowThePod(t *testing.T) {
	for own, want := range map[string]string{
		`{}`: `{"limits":{"memory":"48Mi"},"requests":{"cpu":"10m","memory":"16Mi"}}`,
		`{requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 2, memory: 1Gi}}`: `{"limits":{"cpu":"100m","memory":"48Mi"},"requests":{"cpu":"10m","memory":"16Mi"}}`,
		`{requests: {cpu: 1, memory: 1Gi}, limits: {cpu: 1, memory: 1Gi}}`: `{"limits":{"cpu":"100m","memory":"48Mi"},"requests":{"cpu":"100m","memory":"48Mi"}}`,
	} {
		if got := string(must(json.Marshal(resources(&podWith(`containers: [{name: a, resources: `+own+`}]`).Spec, nil)))); got != want {
			t.Errorf("beside %s the guard has %s", own, got)
		}
	}
}
