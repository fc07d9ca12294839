package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/gossip/store"
	"github.com/baton-k8s/baton/test/controlplane"
	"github.com/baton-k8s/baton/test/tools"
)

// TestUpgradeFromTheRelease holds two promises: a fleet is upgraded member by member with no move and no
// restart of an application, and today's code uses all that the released version stored.
func TestUpgradeFromTheRelease(t *testing.T) {
	// Only the group mixed may move before the last member is upgraded.
	const moved, paused, pinned, mixed = "moved", "paused", "pinned", "mixed"
	release, err := tools.FindRelease()
	if err != nil {
		t.Fatal(err)
	}
	options := twoClustersAndWitness
	options.Checkout = release
	f := newFleet(t, options)
	eu, us, witness, probe := f.Cluster("eu"), f.Cluster("us"), f.Witness("tiebreak"), newProbe(t)
	releasedPlugin := func(f fleet, cluster, line string) {
		f.t.Helper()
		f.succeeds(f.launch(cluster, "", filepath.Join(release, "bin", "kubectl-baton"), strings.Fields(line+" --timeout=3m")...))
	}
	groupTTL := "ttl: " + defaultTTL.String()

	// Each of these has the release store something.
	f.runConcurrently(map[string]func(fleet){
		"the release moves a group, and parks workloads with counts that no manifest has": func(f fleet) {
			f.start(moved, groupTTL)
			f.must(f.ApplyYAML(f.ctx, workload{kind: "StatefulSet", name: "db", group: moved, replicas: 1}.String()+rareCronJob(moved, "report").String()))
			f.awaitRunning(moved, "eu", 3)
			f.awaitFit("us", moved, "us")
			releasedPlugin(f, "us", "switch "+moved+" --to us")
			f.awaitRunning(moved, "us", 3)
			f.awaitScaleAdmission("eu", moved)
			f.kubectlPrints("eu", "", []string{"scale", "-n", moved, "deployment/app", "--replicas=4"}, "parked")
		},
		// If any member forgets the pause, this group moves.
		"the release pauses a group whose active is then unhealthy": func(f fleet) {
			f.start(paused, groupTTL, probe.check(paused), "damping: {minInterval: 0s}")
			releasedPlugin(f, "eu", "pause "+paused)
			f.awaitCondition("us", paused, "FailoverReady", "Paused", "")
			probe.fail(paused, "eu")
			f.awaitCondition("eu", paused, "Healthy", "Unhealthy", "")
		},
		// If the voters forget the pin, us starts a second copy.
		"the release pins the seat of a group that is deleted on its active": func(f fleet) {
			f.start(pinned, groupTTL)
			f.kubectlPrints("eu", "", []string{"delete", "failovergroup", pinned})
			f.awaitCondition("us", pinned, "FailoverReady", "Pinned", "")
		},
		"the release runs a group": func(f fleet) { f.start(mixed, groupTTL) },
	})
	histories := map[string][]v1alpha1.Move{}
	for _, c := range f.Clusters() {
		// Without the orders' objects, only the stores have the pause.
		f.kubectlPrints(c.Name, "", []string{"delete", "failoverorders", "--all"})
		histories[c.Name] = f.awaitGroup(c.Name, moved, "two complete moves", func(s v1alpha1.FailoverGroupStatus) bool {
			return len(s.History) == 2 && s.History[0].Outcome.Complete
		}).Status.History
	}
	for _, group := range []string{moved, paused, pinned, mixed} {
		f.forbidOverlap(group)
	}
	checkMoved, checkPaused, pinnedPods := f.expectSamePods("us", moved), f.expectSamePods("eu", paused), f.podIDs("eu", pinned)
	var stored map[string]storedState
	f.await("every voter to store its votes and the pause", func() error {
		stored = f.readStores(moved, paused, pinned)
		for name, s := range stored {
			if len(s.Seats.Records) != 3 || !slices.ContainsFunc(s.Orders, func(o storedOrder) bool { return o.Group == paused && !o.Ended }) {
				return fmt.Errorf("%s has %+v", name, s)
			}
		}
		return nil
	})

	upgrade := func(name string, step func() error) {
		f.run(name+" is upgraded under load, and nothing moves, restarts or is lost", func(f fleet) {
			stopWriting := f.keepWriting(workload{kind: "Deployment", name: "busy", group: mixed})
			f.must(step())
			f.awaitCondition("us", moved, "FailoverReady", "FitStandby", "eu")
			observeFor(defaultTTL) // The last lease that the old processes renewed runs out.
			stopWriting()
			checkMoved()
			checkPaused()
			if now := f.podIDs("eu", pinned); now != pinnedPods {
				f.t.Errorf("the pods of the pinned group went from %s to %s", pinnedPods, now)
			}
			if now := f.readStores(moved, paused, pinned); !equality.Semantic.DeepEqual(now, stored) {
				f.t.Errorf("the stores went from\n%+v\nto\n%+v", stored, now)
			}
		})
	}
	upgrade("eu", func() error { return eu.Upgrade(f.ctx) })
	f.run("an upgraded cluster and a released one hand a group to each other", func(f fleet) {
		f.succeeds(f.startSwitch("eu", mixed, "us"))
		f.awaitRunning(mixed, "us", 2)
		f.awaitFit("us", mixed, "eu")
		releasedPlugin(f, "us", "switch "+mixed+" --to eu")
		f.awaitRunning(mixed, "eu", 2)
	})
	upgrade("the witness", func() error { return witness.Upgrade(f.ctx) })
	upgrade("us", func() error { return us.Upgrade(f.ctx) })

	f.runConcurrently(map[string]func(fleet){
		"a switch restores the parked counts, and continues the history": func(f fleet) {
			f.succeeds(f.startSwitch("eu", moved, "eu"))
			f.awaitRunning(moved, "eu", 4+1)
			f.awaitSuspended(eu, moved, "report", false)
			for name, before := range histories {
				after := f.awaitGroup(name, moved, "a third move", func(s v1alpha1.FailoverGroupStatus) bool { return len(s.History) == 3 }).Status.History
				if after[0].Term <= before[0].Term || !slices.EqualFunc(after[1:], before, sameMove) {
					f.t.Errorf("the history in %s went from\n%s\nto\n%s", name, must(json.Marshal(before)), must(json.Marshal(after)))
				}
			}
		},
		"a resume ends the pause, and the group leaves its unhealthy active": func(f fleet) {
			f.awaitCondition("us", paused, "FailoverReady", "Paused", "paused it in eu")
			f.plugin("us", "resume "+paused)
			f.awaitRunning(paused, "us", 2)
		},
		"the pinned group is applied again, and keeps its pods": func(f fleet) {
			check := f.expectSamePods("eu", pinned)
			f.must(eu.ApplyYAML(f.ctx, groupYAML(pinned, groupTTL)))
			f.awaitCondition("us", pinned, "FailoverReady", "FitStandby", "us")
			check()
		},
	})
	f.run("the witness's vote still decides a failover", func(f fleet) {
		f.awaitFit("us", moved, "us")
		eu.Kill()
		f.awaitRunning(moved, "us", 3)
	})
}

// sameMove leaves out Settled, which changes with time.
func sameMove(a, b v1alpha1.Move) bool {
	a.Settled = b.Settled
	return equality.Semantic.DeepEqual(a, b)
}

// storedState is the part of a member's store that changes only with a move or an order. The test has its
// own types for it, so that a change to the product's types cannot hide a change to the format.
type storedState struct {
	Seats struct {
		// Self and UID change if the member starts again as a new voter.
		Self    string       `json:"self"`
		UID     string       `json:"uid"`
		Records []storedVote `json:"records"`
	} `json:"seats"`
	Orders []storedOrder `json:"orders"`
}

type storedVote struct {
	Seat struct {
		Group string `json:"group"`
	} `json:"seat"`
	Record struct {
		Term   uint64 `json:"term"`
		Holder string `json:"holder"`
		Pinned bool   `json:"pinned"`
	} `json:"record"`
}

type storedOrder struct {
	ID     string `json:"id"`
	Action string `json:"action"`
	Group  string `json:"group"`
	Ended  bool   `json:"ended"`
}

// readStores returns each member's votes and pauses for some groups, from the clusters' ConfigMaps and the witnesses' files.
func (f fleet) readStores(groups ...string) map[string]storedState {
	f.t.Helper()
	stores := map[string]*corev1.ConfigMap{}
	for _, c := range f.Clusters() {
		stores[c.Name] = must(c.Clientset.CoreV1().ConfigMaps(controlplane.Namespace).Get(f.ctx, store.ConfigMapName, metav1.GetOptions{}))
	}
	for _, w := range f.Witnesses() {
		stores[w.Name] = &corev1.ConfigMap{BinaryData: map[string][]byte{"store": must(os.ReadFile(w.StateFile()))}}
	}
	states := map[string]storedState{}
	for name, s := range stores {
		var document struct {
			Body storedState `json:"body"`
		}
		f.must(json.Unmarshal(must(store.DataOf(s)), &document))
		state := document.Body
		state.Seats.Records = slices.DeleteFunc(state.Seats.Records, func(v storedVote) bool { return !slices.Contains(groups, v.Seat.Group) })
		state.Orders = slices.DeleteFunc(state.Orders, func(o storedOrder) bool { return o.Action != "Pause" })
		states[name] = state
	}
	return states
}
