package enforce

import (
	"testing"

	"github.com/baton-k8s/baton/pkg/contract"
)

func TestStrategiesMixWithinAGroup(t *testing.T) {
	t.Parallel()
	s := newFixture(t, contract.Run)
	s.verdict.Rules.Strategy = contract.CreateBeforeDestroy
	s.verdict.Rules.Overrides = []contract.Override{{Selector: "tier in (cache)", Strategy: contract.CreateOnly}}
	s.publish()
	const cache = "baton.dev/group: GROUP, tier: cache"
	s.apply(deployment("web", 1), deployment("cache", 1).labelled(cache), yearly("cron"),
		deployment("consumer", 1).labelled(cache).annotated("baton.dev/strategy: destroybeforecreate"))
	s.waitPods(3)

	s.verdict.Actions = contract.Actions{DestroyBeforeCreate: contract.Park, CreateBeforeDestroy: contract.Yield, CreateOnly: contract.Hold}
	s.setRemote(contract.Remote{Active: true}, contract.Workload{Key: "Deployment/web", Running: true})
	s.publish()
	s.wait("the proof", func() bool { return s.report().Stopped })
	s.is("Deployment/consumer", replicas, "0")
	s.is("CronJob/cron", suspend, "true")
	s.is("Deployment/web", replicas, "1")

	s.setRemote(contract.Remote{Active: true}, contract.Workload{Key: "Deployment/web", Running: true, Ready: true}, contract.Workload{Key: "Deployment/cache", Ready: true})
	s.publish()
	s.waitPods(1)
	if w := s.reported("Deployment/cache"); !w.Running || w.Strategy != contract.CreateOnly {
		t.Fatalf("CreateOnly is reported as %+v", w)
	}
	s.setAction(contract.Park)
	s.waitPods(0)
}
