package member

import (
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/core/seat"
)

func TestAClaimCountsOnlyInTheEpochThatItWasMadeIn(t *testing.T) {
	const later = clock.Time(2 * time.Hour)
	for name, c := range map[string]struct {
		meanwhile Election
		leads     bool
	}{
		"the Lease was renewed":          {Election{Elected: true, Epoch: 1, ValidUntil: later}, true},
		"it lapsed":                      {Election{Elected: true, Epoch: 1}, false},
		"it was lost":                    {Election{Epoch: 1, ValidUntil: later}, false},
		"it was lost and then won again": {Election{Elected: true, Epoch: 2, ValidUntil: later}, false},
	} {
		r := newRig(t)
		r.SetElection(r.now, Election{Elected: true, Epoch: 1, ValidUntil: later})
		epoch, _ := r.ShouldClaim(r.now)
		r.SetElection(r.now, c.meanwhile)
		if r.Claimed(r.now, epoch, "store-uid", Document{}) != c.leads || r.Node().Voting(r.now) != c.leads {
			t.Errorf("%s: leading is %t", name, r.Leading())
		}
	}
}

func TestALeaderStepsDownOnlyIfAnotherMayHaveLed(t *testing.T) {
	const later = clock.Time(2 * time.Hour)
	for name, c := range map[string]struct {
		election             Election
		leads, votes, claims bool
	}{
		"renewed":       {Election{Elected: true, Epoch: 1, ValidUntil: later}, true, true, false},
		"lapsed":        {Election{Elected: true, Epoch: 1}, true, false, false},
		"lost":          {Election{Epoch: 1}, false, false, false},
		"elected again": {Election{Elected: true, Epoch: 2, ValidUntil: later}, false, false, true},
	} {
		r := newLeader(t)
		r.SetElection(r.now, c.election)
		if _, claims := r.ShouldClaim(r.now); r.Leading() != c.leads || r.Node().Voting(r.now) != c.votes || claims != c.claims {
			t.Errorf("%s: it leads %t, votes %t and claims %t", name, r.Leading(), r.Node().Voting(r.now), claims)
		}
	}
}

func TestWhatAFollowerMakesOfAStoreThatIsGoneOrUnreadable(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(*rig)
		holds  bool
	}{
		"it is deleted":         {func(r *rig) { r.Follow(r.now, "", Document{}) }, false},
		"it goes with Baton":    {func(r *rig) { r.SetRemoved(true); r.Follow(r.now, "", Document{}) }, true},
		"it becomes unreadable": {func(r *rig) { r.StoreUnreadable(r.now) }, true},
		"it was deleted while this replica led": {func(r *rig) {
			r.lead(decoded[Document](t, golden(t)))
			r.Follow(r.now, "", Document{})
			r.StepDown(r.now)
		}, false},
	} {
		r := newRig(t)
		r.Follow(r.now, "store-uid", decoded[Document](t, golden(t)))
		if c.happen(r); r.Node().View(seat.Seat{Group: "payments"}).Mine != c.holds {
			t.Errorf("%s: want it to hold its seat: %t", name, c.holds)
		}
	}
}

func TestAReplicaThatNeverReadsItsStoreStillGivesVerdicts(t *testing.T) {
	r := newRig(t)
	r.StoreUnreadable(r.now)
	r.pass(2 * startGrace)
	if v, ok := r.verdicts["payments"]; !ok || v.Actions.DestroyBeforeCreate == contract.Run {
		t.Errorf("its verdict is %+v", v)
	}
}

func TestARemovedReplicaExitsOnlyOnceItsSeatsArePinned(t *testing.T) {
	r := newHolder(t)
	if ready, _ := r.ReadyToExit(); !ready {
		t.Error("an ordinary shutdown waits")
	}
	r.SetRemoved(true)
	if ready, _ := r.ReadyToExit(); ready {
		t.Error("it would exit with an unpinned seat")
	}
	r.DeleteGroup("far")
	r.pass(3 * time.Second)
	if ready, pinned := r.ReadyToExit(); !ready || !pinned {
		t.Errorf("ready is %t, and pinned %t", ready, pinned)
	}
}
