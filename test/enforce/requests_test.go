package enforce

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/baton-k8s/baton/pkg/contract"
)

func TestTheLastRequestedValueIsRestored(t *testing.T) {
	for name, apply := range map[string][]string{"client-side": {"apply", "-f-"}, "server-side": {"apply", "--server-side", "-f-"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newFixture(t, contract.Run)
			s.kubectl(deployment("web", 3).String(), apply...)
			s.waitPods(3)
			s.setAction(contract.Park)
			s.waitStopped()

			s.mentions(s.kubectl(deployment("web", 5).String(), apply...), "is parked because the test says so", "5 replicas")
			s.kubectl("", "annotate", "deployment/web", "note=parked twice")
			s.is("Deployment/web", replicas, "0")
			s.setAction(contract.Run)
			s.waitPods(5)
			s.is("Deployment/web", record, absent)
			s.wait("ready", func() bool { return s.reported("Deployment/web").Ready })
		})
	}
}

func TestServerSideApplyNeverConflictsAndItsDiffIsEmpty(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	web, cron := deployment("web", 2), yearly("cron")
	cron.spec += ", suspend: false"
	s.apply(web, cron)
	s.setAction(contract.Park)
	s.waitStopped()
	s.apply(web, cron)
	s.kubectl(web.String()+"---\n"+cron.String(), "diff", "--server-side", "--field-manager=test", "-f-") // kubectl diff fails on a difference.
	s.setAction(contract.Run)
	s.waitPods(2)
	s.becomes("CronJob/cron", suspend, "false")
	s.apply(deployment("web", 1), cron)
	s.is("Deployment/web", replicas, "1")
}

func TestScalingAParkedWorkloadStartsNothingAndCountsAfterTakeover(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Park)
	s.apply(deployment("web", 1), manifest{kind: "StatefulSet", name: "db", spec: "replicas: 3"})
	s.waitLookups("scale", "deployment/web", "--replicas=9")
	s.mentions(s.field("Deployment/web", record), `"asked":1`)

	s.mentions(s.kubectl("", "scale", "deployment/web", "--replicas=5"), "is parked because the test says so", "5 replicas")
	s.kubectl("", "scale", "statefulset/db", "--replicas=0")
	for _, path := range []string{"/mutate", "/mutate/a-guess"} {
		s.mentions(s.scaleDirectly(path, "web", 0), "cannot tell that it came from the API server")
	}
	s.is("Deployment/web", replicas, "0")
	s.is("Deployment/web", "status replicas", absent)
	s.setAction(contract.Run)
	s.becomes("StatefulSet/db", record, absent)
	s.is("StatefulSet/db", replicas, "0")
	s.waitPods(5)
}

// scaleDirectly sends the webhook a scale request that no API server made, and returns the answer.
func (s *fixture) scaleDirectly(path, name string, to int) string {
	s.Helper()
	review := fmt.Sprintf(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {"uid": "u", "operation": "UPDATE",
		"resource": {"group": "apps", "version": "v1", "resource": "deployments"}, "subResource": "scale", "namespace": %q, "name": %q,
		"object": {"spec": {"replicas": %d}}, "oldObject": {"spec": {}}}}`, s.name, name, to)
	request, err := http.NewRequestWithContext(s.Context(), http.MethodPost, "https://"+follower.admission.Addr()+path, strings.NewReader(review))
	s.must(err)
	request.Header.Set("Content-Type", "application/json")
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}).RoundTrip(request)
	s.must(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	s.must(err)
	return string(answer)
}

func TestWhatIsStoppedWhileParkedStaysStopped(t *testing.T) {
	for name, apply := range map[string][]string{"client-side": {"apply", "-f-"}, "server-side": {"apply", "--server-side", "-f-"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newFixture(t, contract.Park)
			cron := yearly("cron")
			s.kubectl(deployment("web", 3).String()+"---\n"+cron.String(), apply...)
			cron.spec += ", suspend: true"
			s.kubectl(deployment("web", 0).String()+"---\n"+cron.String(), apply...)
			s.setAction(contract.Run)
			s.becomes("Deployment/web", record, absent)
			s.becomes("CronJob/cron", record, absent)
			s.is("Deployment/web", replicas, "0")
			s.is("CronJob/cron", suspend, "true")
			s.wait("halted", func() bool { w := s.reported("Deployment/web"); return w.Halted && w.Ready && !w.Running })
		})
	}
}

func TestWhatTheActiveStoppedStaysStoppedAfterItIsForgotten(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Park)
	s.apply(deployment("web", 3))
	s.setRemote(contract.Remote{Active: true}, contract.Workload{Key: "Deployment/web", Halted: true})
	s.publish()
	s.wait("the standby stores it", func() bool { return strings.Contains(s.field("Deployment/web", record), "halted") })
	s.verdict.Remote = nil
	s.setAction(contract.Run)
	s.is("Deployment/web", replicas, "0")
	s.mentions(s.field("Deployment/web", record), `"asked":3`)

	s.setRemote(contract.Remote{}, contract.Workload{Key: "Deployment/web"}) // It is started again in the cluster where it was stopped.
	s.publish()
	s.becomes("Deployment/web", replicas, "3")
}

func TestAnAutoscaledWorkloadStartsAtTheActivesCountWithinItsOwnBounds(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Park)
	for name, limit := range map[string]int{"roomy": 20, "tight": 4} {
		s.apply(manifest{kind: "Deployment", name: name}, yaml(fmt.Sprintf(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler,
			metadata: {name: %s, namespace: GROUP},
			spec: {maxReplicas: %d, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}}}`, name, limit)))
	}
	s.setRemote(contract.Remote{Active: true}, contract.Workload{Key: "Deployment/roomy", Replicas: 12}, contract.Workload{Key: "Deployment/tight", Replicas: 12})
	s.publish()
	s.wait("the standby stores it", func() bool {
		return s.reported("Deployment/roomy").Replicas == 12 && s.reported("Deployment/tight").Replicas == 12
	})
	s.verdict.Remote = nil
	s.setAction(contract.Run)
	s.becomes("Deployment/roomy", replicas, "12")
	s.becomes("Deployment/tight", replicas, "4")
	s.wait("it reports its own count", func() bool { return s.reported("Deployment/tight").Replicas == 4 })
}

func TestAParkedWorkloadKeepsItsCountThroughItsOwnYAML(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Park)
	s.apply(deployment("web", 3))
	saved := s.get("Deployment/web")
	saved.SetResourceVersion("")
	saved.SetUID("")
	saved.SetManagedFields(nil)
	backup, err := saved.MarshalJSON()
	s.must(err)

	s.kubectl("", "delete", "deployment/web")
	s.kubectl(string(backup), "create", "-f-")
	s.kubectl(string(backup), "apply", "-f-")
	s.kubectl("", "annotate", "--overwrite", "deployment/web", `baton.dev/parked={"version":1,"asked":9,"held":0}`)
	s.setAction(contract.Run)
	s.becomes("Deployment/web", replicas, "3")

	s.refused(deployment("future", 0).annotated(`baton.dev/parked: '{"version":2}'`), "format version 2")
}

func TestActiveAndStandbyReplicaAnnotationsBoundTheCount(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(deployment("web", 2).annotated(`baton.dev/active-replicas: " 3", baton.dev/standby-replicas: "1"`))
	s.waitPods(3)
	s.setAction(contract.Park)
	s.waitPods(1)
	s.wait("a proof that passes over the ceiling", func() bool { return s.report().Stopped })
	s.waitLookups("scale", "deployment/web", "--replicas=9")
	s.kubectl("", "scale", "deployment/web", "--replicas=4")
	s.is("Deployment/web", replicas, "1")
	s.setAction(contract.Run)
	s.waitPods(4)
	s.kubectl("", "scale", "deployment/web", "--replicas=1")
	s.is("Deployment/web", replicas, "3")
}
