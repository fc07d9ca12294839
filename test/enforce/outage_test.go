package enforce

import (
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/host"
)

func owners(u *unstructured.Unstructured) (all []string) {
	for _, e := range u.GetManagedFields() {
		if e.Subresource == "" {
			all = append(all, e.Manager+" "+e.FieldsV1.GetRawString())
		}
	}
	return all
}

// The API server cannot tell a Baton that is down from one that it cannot reach.
func TestWithTheWebhookUnreachableParkingWorksAndOthersAreUnaffected(t *testing.T) {
	s := newFixture(t, contract.Run)
	web := deployment("web", 2)
	web.podLabels = "baton.dev/group: GROUP"
	s.apply(web, manifest{kind: "DaemonSet", name: "agent", podSpec: "nodeSelector: {kubernetes.io/os: linux}"})
	s.wait("ready", func() bool { return s.reported("Deployment/web").Ready && s.reported("DaemonSet/agent").Ready })
	before := slices.Concat(owners(s.get("Deployment/web")), owners(s.get("DaemonSet/agent")))
	ownersAreBack := func() bool {
		return slices.Equal(before, slices.Concat(owners(s.get("Deployment/web")), owners(s.get("DaemonSet/agent"))))
	}

	heal := cutWebhook()
	defer heal()
	s.setAction(contract.Park)
	s.waitStopped()
	s.wait("the fields are their owners' again", ownersAreBack)

	s.apply(deployment("plain", 0).labelled(unlabelled))
	s.kubectl("", "scale", "deployment/plain", "--replicas=1")
	s.must(plane.ApplyYAML(t.Context(), strings.NewReplacer("namespace: GROUP", "namespace: "+controlplane.Namespace, "GROUP", s.name).Replace(deployment("own", 0).String())))
	if _, err := s.try("", "scale", "deployment/own", "--replicas=0", "--namespace="+controlplane.Namespace); err != nil {
		t.Fatal(err)
	}
	// The exemption is for Baton's ServiceAccount, not for the name of its field manager.
	out, _ := s.try("", "patch", "deployment/web", "--field-manager=baton-direct", "-p", `{"spec":{"replicas":1}}`)
	s.mentions(out, "failed calling webhook")
	s.wait("the problem", func() bool { return s.problem("WebhookUnreachable") != "" })

	s.setAction(contract.Run)
	s.becomes("Deployment/web", replicas, "2")
	s.becomes("DaemonSet/agent", record, absent)
	s.wait("the fields are their owners' again", ownersAreBack)
	heal()
	s.wait("the problem ends", func() bool { return s.problem("WebhookUnreachable") == "" })
	web.spec = "replicas: 1"
	s.apply(web)
}

func TestLeavingRestoresNothingAndUninstallingLeavesNoWebhook(t *testing.T) {
	active, standby := newFixture(t, contract.Run), newFixture(t, contract.Park)
	active.apply(deployment("web", 1))
	standby.apply(deployment("web", 3), deployment("leaver", 2))
	standby.kubectl("", "annotate", "deployment/leaver", "baton.dev/leave=true")
	standby.mentions(standby.kubectl("", "label", "deployment/leaver", "baton.dev/group-"), "stays stopped", "was 2")
	for _, s := range []*fixture{active, standby} {
		leader.gossip.Remove(s.name)
		follower.gossip.Remove(s.name)
		s.wait("the group is unknown", func() bool {
			return strings.Contains(s.kubectl("", "annotate", "--overwrite", "deployment/web", "note="+time.Now().String()), "no FailoverGroup")
		})
	}

	// Deleting the configuration is what an uninstall does. The replicas outlive it for a moment.
	s, configurations := newFixture(t, contract.Run), plane.Clientset.AdmissionregistrationV1().MutatingWebhookConfigurations()
	s.must(configurations.Delete(t.Context(), "baton", metav1.DeleteOptions{}))
	s.wait("the derived configuration is gone too", func() bool {
		_, err := configurations.Get(t.Context(), "baton-derived", metav1.GetOptions{})
		return apierrors.IsNotFound(err) && s.problem("WebhookNotConfigured") != ""
	})
	active.is("Deployment/web", replicas, "1")
	for name, asked := range map[string]string{"Deployment/web": `"asked":3`, "Deployment/leaver": `"asked":2`} {
		standby.is(name, replicas, "0")
		standby.is(name, "metadata finalizers", absent)
		standby.mentions(standby.field(name, record), asked)
	}

	// With no webhook, a StatefulSet that would lose its volumes gets in, as one that predates Baton does.
	db := manifest{kind: "StatefulSet", name: "db", spec: "replicas: 2, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}"}
	s.wait("admission is off", func() bool { return s.tryApply(db) == nil })
	s.waitPods(2)
	s.setAction(contract.Park)
	s.wait("the handover says that it cannot finish", func() bool {
		r := s.report()
		return !r.Stopped && strings.Contains(r.CannotStop, "its new pods cannot be held")
	})
	s.must(applyWebhooks(t.Context()))
	s.waitStopped()
	s.mentions(s.problem("CannotPark"), "delete its volumes")
	s.apply(db.annotated("still: updatable"))
	s.is("StatefulSet/db", replicas, "2")
	s.setAction(contract.Run)
	s.waitPods(2)
}

func TestAReplicaIsReadyOnlyWithVerdictsAndServesOnAfterSIGTERM(t *testing.T) {
	s := newFixture(t, contract.Park)
	third, err := newReplica("third", false)
	s.must(err)
	s.must(third.launch())
	defer third.server.Close()
	defer third.process.Kill()
	s.wait("it polls", func() bool { return third.gossip.Connected() && host.Answers(third.url("/livez"))(t.Context()) == nil })
	if host.Answers(third.url("/readyz"))(t.Context()) == nil {
		t.Fatal("it is ready with no verdicts")
	}
	third.gossip.MarkSynced()
	s.must(third.process.Await(t.Context(), host.Answers(third.url("/readyz"))))

	third.process.Signal(syscall.SIGTERM)
	s.wait("it turns unready", func() bool { return host.Answers(third.url("/readyz"))(t.Context()) != nil })
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", third.admission.Addr())
	s.must(err)
	s.must(conn.Close())
	s.must(third.process.Terminate(time.Minute))
}

func TestAParkThatAnOutageOfTheAPIServerHeldUpFollowsIt(t *testing.T) {
	s := newFixture(t, contract.Run)
	s.apply(deployment("web", 0), yearly("cron"))
	s.wait("it is known", func() bool { return s.reported("CronJob/cron").Running })
	plane.StopAPIServer()
	func() {
		defer func() { s.must(plane.StartAPIServer(t.Context())) }()
		s.setAction(contract.Park)
		s.waitWaiting(s.key("CronJob/cron"))
	}()
	s.becomes("CronJob/cron", suspend, "true")
	s.waitStopped()
}
