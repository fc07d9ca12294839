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

func TestOnlyAWorkloadWithNoReadyPodAndNoOptOutIsStuck(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(deployment("partial", 1))
	s.wait("the first pod", func() bool { return s.reported("Deployment/partial").Ready })
	s.refusePods()
	s.apply(deployment("partial", 3), deployment("down", 1), deployment("exempt", 1).annotated(`baton.dev/rehearse: "false"`))
	for name, stuck := range map[string]bool{"down": true, "partial": false, "exempt": false} {
		s.wait("the cause of "+name, func() bool { return strings.Contains(s.reported("Deployment/"+name).Cause, "exceeded quota") })
		if w := s.reported("Deployment/" + name); w.Stuck != stuck {
			t.Errorf("the report is %+v", w)
		}
	}
}
