package enforce

import (
	"strings"
	"testing"

	"github.com/baton-k8s/baton/pkg/contract"
)

func TestAWorkloadThatIsDownIsReportedWithKubernetesOwnReason(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	allow := s.refusePods()
	s.apply(deployment("web", 1), manifest{kind: "StatefulSet", name: "db", spec: "replicas: 1"})
	for _, key := range []string{"Deployment/web", "StatefulSet/db"} {
		s.wait("the cause of "+key, func() bool {
			w := s.reported(key)
			return !w.Ready && !w.Partial && strings.HasPrefix(w.Cause, "FailedCreate: ") && strings.Contains(w.Cause, "exceeded quota: full")
		})
	}
	allow()
	s.wait("the cause to go", func() bool { w := s.reported("Deployment/web"); return w.Ready && w.Cause == "" })
}
