package enforce

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/network"
)

func TestALapseParksAndCutsTheGraceShort(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	db := manifest{kind: "StatefulSet", name: "db", spec: "replicas: 2", podAnnotations: slowToStop, podSpec: "terminationGracePeriodSeconds: 600"}
	web := deployment("web", 1).pods(slowToStop)
	web.podSpec = db.podSpec
	s.apply(db, web, deployment("overlaps", 0).annotated("baton.dev/strategy: CreateBeforeDestroy"))
	s.waitPods(3)
	s.kubectl("", "delete", "pod", "--selector=app=web", "--wait=false")
	s.waitPods(4)

	// The verdict stays Run, as when gossip has died.
	s.lease(0, 2*time.Minute)
	s.publish()
	s.wait("every pod has what is left of the stop time", func() bool {
		pods := s.pods()
		return len(pods) == 4 && !slices.ContainsFunc(pods, func(p corev1.Pod) bool {
			return p.DeletionTimestamp == nil || *p.DeletionGracePeriodSeconds > 120 || *p.DeletionGracePeriodSeconds < 50
		})
	})
	s.is("Deployment/overlaps", record, absent)
	s.exit()
	s.apply(db, web)
	s.is("StatefulSet/db", replicas, "0")
	if s.report().Stopped {
		t.Fatal("a proof was given under Run")
	}

	s.lease(time.Hour, time.Minute)
	leader.gossip.Set(s.verdict)
	follower.gossip.Set(s.verdict)
	s.waitPods(3)
}

func TestAPodIsNeverForceDeleted(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	web := deployment("web", 1).pods(slowToStop)
	s.apply(web)
	s.waitPods(1)
	watch, err := plane.Clientset.CoreV1().Pods(s.name).Watch(t.Context(), metav1.ListOptions{})
	s.must(err)
	defer watch.Stop()
	s.lease(-time.Hour, 0)
	s.setAction(contract.Park)
	for event := range watch.ResultChan() {
		if p, ok := event.Object.(*corev1.Pod); ok && p.DeletionTimestamp != nil && *p.DeletionGracePeriodSeconds < 30 {
			if *p.DeletionGracePeriodSeconds != 1 {
				t.Fatalf("its grace was cut to %d s, want 1", *p.DeletionGracePeriodSeconds)
			}
			s.waitStopped()
			return
		}
	}
	t.Fatal("the watch ended")
}

func TestAFollowerThatLosesGossipStopsNothingUntilTheLeaderIsGone(t *testing.T) {
	s := newFixture(t, contract.Run)
	s.apply(deployment("web", 1))
	s.lease(2*time.Second, time.Minute)
	s.publish(follower)
	follower.gossipDead.Store(true)
	defer follower.gossipDead.Store(false)
	s.wait("the follower's lease runs out", func() bool { return clock.Now() > s.verdict.Lease.RunUntil })
	s.apply(deployment("web", 2))
	s.is("Deployment/web", replicas, "2")
	s.waitPods(2)

	// Now the whole of the leader dies, and the follower has only its own clock.
	leader.process.Kill()
	leaseAbandoned.Store(true)
	defer func() { leaseAbandoned.Store(false); s.must(leader.start(t.Context())) }()
	s.becomes("Deployment/web", replicas, "0")
	s.waitPods(0)
	s.verdict.Lease = nil
	follower.gossip.Set(s.verdict)
	leader.gossip.Set(s.verdict)
}

func TestAReplicaThatWasCutOffParksNothingWhileTheOtherLeads(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(deployment("web", 1))
	before := s.waitPods(1)[0]

	blind, err := newReplica("blind", false)
	s.must(err)
	defer blind.server.Close()
	var api host.Port
	s.must(host.Claim(&api))
	config := rest.CopyConfig(plane.BatonConfig)
	stop, err := links.Serve(api.Addr(), network.To("here/blind", network.Backend{Endpoint: "here/api", Addr: strings.TrimPrefix(config.Host, "https://")}))
	s.must(err)
	defer stop()
	config.Host, blind.kubeconfig = "https://"+api.Addr(), file("blind.kubeconfig")
	s.must(controlplane.WriteKubeconfig(blind.kubeconfig, "blind", map[string]*rest.Config{"blind": config}))
	blind.gossip.MarkSynced()
	s.must(blind.start(t.Context()))
	defer blind.process.Kill()
	s.publish(blind)

	heal := links.Add(network.Cut{From: "here/blind", To: "here/api"})
	defer heal()
	s.lease(3*time.Second, time.Minute)
	s.publish(blind)
	s.wait("its lease has long run out", func() bool { return clock.Now() > s.verdict.Lease.RunUntil.Add(3*time.Second) })
	heal()
	s.apply(deployment("later", 0))
	s.wait("it sees again", func() bool { return len(blind.report(s.name).Workloads) == 2 })
	if n := s.sumOf(blind, "baton_sweep_writes_total"); n != 0 {
		t.Fatalf("it tried %v writes", n)
	}
	if after := s.waitPods(1)[0]; after.UID != before.UID || after.DeletionTimestamp != nil {
		t.Fatal("the pod was stopped")
	}
}

// If the follower did not, every park of a lapse could take a direct write, and four requests in place of one.
func TestAFollowerWhoseLeaseRanOutParksOnlyWhenTheLeaderAsks(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(deployment("web", 1))
	s.lease(-time.Second, time.Minute)
	s.publish(follower)
	for manager, want := range map[string]string{"baton-sweep": "1", "baton-lapse": "0"} {
		s.wait(manager+" gives "+want, func() bool {
			out, _ := s.try("", "patch", "deployment/web", "--type=merge", "-p={}", "--dry-run=server", "--field-manager="+manager, "-o=jsonpath=replicas={.spec.replicas}")
			return strings.Contains(out, "replicas="+want)
		})
	}
}

func TestTheLeaderPrevailsOverAReplicaWithAnotherVerdict(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.apply(deployment("web", 2))
	s.verdict.Actions.DestroyBeforeCreate = contract.Park
	s.publish(leader)
	s.waitStopped()
	s.setAction(contract.Park)
	s.verdict.Actions.DestroyBeforeCreate = contract.Run
	s.publish(leader)
	s.waitPods(2)
}
