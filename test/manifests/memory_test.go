package manifests

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/baton-k8s/baton/pkg/policy/worker"
)

// On cgroup v2, Kubernetes kills every process of a container when one of them runs out of memory.
func TestGossipHasRoomBesideItsPolicyWorkers(t *testing.T) {
	gossip := example[appsv1.Deployment](t, "Deployment")["baton"].Spec.Template.Spec.InitContainers[0]
	if left := gossip.Resources.Limits.Memory().Value() - worker.MaxMemory; left < 2<<30 {
		t.Errorf("the workers may leave %s only %d MiB, want 2048", gossip.Name, left>>20)
	}
}
