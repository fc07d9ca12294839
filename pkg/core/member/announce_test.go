package member

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

// stepAndGossip steps once, and returns what that gossips about a group.
func (r *rig) stepAndGossip(key string) (state *handover.State, said bool) {
	for _, a := range r.Step(r.now, time.Unix(1_800_000_100, 0)).Publish {
		if a.Key == key {
			state, said = a.State, true
		}
	}
	return state, said
}

func (r *rig) reportReady(total, ready int) {
	workloads := make([]contract.Workload, total)
	for i := range workloads {
		workloads[i] = contract.Workload{Key: fmt.Sprintf("Deployment/n/%05d", i), Ready: i < ready}
	}
	r.SetReport(contract.Report{Group: "mail", Workloads: workloads})
}

func TestALongListIsGossipedOnceASecondAndOtherNewsAtOnce(t *testing.T) {
	r, sent := newLeader(t), 0
	for ready := range 100 {
		r.now = r.now.Add(20 * time.Millisecond)
		r.reportReady(10_000, ready)
		if _, said := r.stepAndGossip("mail"); said {
			sent++
		}
	}
	if sent < 2 || sent > 4 {
		t.Errorf("100 reports in 2 s were gossiped %d times", sent)
	}
	r.SetHealth("mail", placement.Health{Unfit: []string{"it is"}})
	if state, _ := r.stepAndGossip("mail"); state == nil || !state.Workloads[98].Ready {
		t.Fatal("ill health did not go at once, with the latest list")
	}
	r.reportReady(10_000, 500)
	if _, said := r.stepAndGossip("mail"); said {
		t.Fatal("the next list did not wait")
	}
	r.now = r.now.Add(maxListDelay)
	if state, _ := r.stepAndGossip("mail"); state == nil || !state.Workloads[499].Ready {
		t.Error("the list that waited never went")
	}
}

func TestAShortListNeverWaits(t *testing.T) {
	r := newLeader(t)
	for ready := range 5 {
		r.reportReady(10, ready)
		if _, said := r.stepAndGossip("mail"); !said {
			t.Errorf("report %d waited", ready)
		}
	}
}

func farSpec(clusters ...string) handover.Spec {
	spec := handover.Spec{Name: "far", MaxActive: 1, TTL: 3 * time.Second, Digest: "same"}
	for _, name := range clusters {
		spec.Clusters = append(spec.Clusters, handover.Cluster{Name: name})
	}
	return spec
}

func TestAClusterGossipsOnlyAboutGroupsInWhichItHasAPart(t *testing.T) {
	r := newLeader(t)
	hear := func(digest string) {
		r.Hear(Heard{From: "us", Key: "far", State: &handover.State{Summary: handover.Summary{MaxActive: 1, Digest: digest}}})
	}
	for _, step := range []struct {
		what    string
		do      func()
		gossips bool
	}{
		{"it is not listed", func() { r.SetGroup(farSpec("us"), handover.StoredHistory{}); hear("same") }, false},
		{"another cluster has another spec", func() { hear("other") }, true},
		{"the specs agree again", func() { hear("same") }, false},
		{"it has a workload", func() { r.SetReport(contract.Report{Group: "far", Workloads: []contract.Workload{{Key: "Job/n/j"}}}) }, true},
		{"the workload is gone", func() { r.SetReport(contract.Report{Group: "far"}) }, false},
		{"it is listed", func() { r.SetGroup(farSpec("us", "eu"), handover.StoredHistory{}) }, true},
	} {
		step.do()
		if state, _ := r.stepAndGossip("far"); (state != nil) != step.gossips || (r.groups["far"].announced != nil) != step.gossips {
			t.Errorf("when %s, it gossips %+v", step.what, state)
		}
	}
}

func TestAGroupPastALimitAsksForNothingAndStillParksForAnother(t *testing.T) {
	r, spec := newLeader(t), farSpec("eu", "us")
	spec.OverLimit = true
	r.SetGroup(spec, handover.StoredHistory{})
	r.SetHealth("far", placement.Health{})
	r.Hear(Heard{From: "us", Key: "far", State: &handover.State{Summary: handover.Summary{Phase: handover.Active, MaxActive: 1, Base: usBase}}})
	r.pass(20 * time.Second)
	if v := r.verdicts["far"]; v.Actions.DestroyBeforeCreate != contract.Park {
		t.Errorf("its verdict is %+v", v)
	}
	if why := r.Group("far").Status().Blocked; why.Reason != handover.ReasonOverLimit {
		t.Errorf("its status says %+v", why)
	}
	for _, out := range r.outside {
		if slices.ContainsFunc(out.Request.Ops, func(op seat.Op) bool { return op.Seat.Group == "far" }) {
			t.Fatalf("it asked %+v", out.Request)
		}
	}
}

// newHolder is a fleet of one that runs the group far.
func newHolder(t *testing.T) *rig {
	t.Helper()
	r := newRig(t)
	r.SetFleet(Fleet{Members: []string{"eu"}, Voters: []string{"eu"}})
	r.SetGroup(farSpec("eu"), handover.StoredHistory{})
	r.SetHealth("far", placement.Health{})
	r.lead(Document{})
	if r.pass(10 * time.Second); !r.Group("far").Serving(r.now) {
		t.Fatalf("it does not run: %+v", r.Group("far").Status())
	}
	return r
}

func TestAHolderKeepsItsSeatPastALimit(t *testing.T) {
	r, spec := newHolder(t), farSpec("eu")
	spec.OverLimit = true
	r.SetGroup(spec, handover.StoredHistory{})
	r.pass(20 * time.Second)
	if v := r.verdicts["far"]; v.Actions.DestroyBeforeCreate != contract.Run || r.groups["far"].announced == nil {
		t.Errorf("its verdict is %+v", v)
	}
}

func TestALapseIsCountedOnce(t *testing.T) {
	r, lapses := newHolder(t), 0
	for range 10 { // No request is answered.
		r.now = r.now.Add(time.Second)
		lapses += r.Step(r.now, time.Time{}).Lapses
	}
	if lapses != 1 {
		t.Errorf("it counted %d lapses", lapses)
	}
}

func TestAGroupOf200ClustersKeepsItsGossipSmall(t *testing.T) {
	r, spec := newLeader(t), farSpec("eu")
	for i := range 199 {
		spec.Clusters = append(spec.Clusters, handover.Cluster{Name: fmt.Sprint("c", i)})
	}
	var history []handover.Move
	for i := range uint64(10) {
		history = append(history, handover.Move{Number: i + 1, Term: i + 1, To: "c1", Input: string(slices.Repeat([]byte("x"), 30<<10))})
	}
	r.SetGroup(spec, handover.StoredHistory{Moves: history})
	state, _ := r.stepAndGossip("far")
	if size := len(encoded(t, *state)); len(state.History) != 10 || size > 2<<10 {
		t.Errorf("it gossips %d moves in %d bytes", len(state.History), size)
	}
	if kept := r.Group("far").Status().History; kept[0].Input == "" || kept[1].Input != "" {
		t.Error("its status does not have the latest input alone")
	}
}
