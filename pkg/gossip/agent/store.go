package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-k8s/baton/pkg/gossip/status"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/gossip/leader"
	"github.com/baton-k8s/baton/pkg/gossip/store"
)

const (
	storeTimeout = 3 * time.Second
	storeRetry   = 250 * time.Millisecond
)

func decode(s store.Snapshot) (member.Document, error) {
	if len(s.Data) == 0 {
		return member.Document{}, nil
	}
	d, err := member.Decode[member.Document](s.Data)
	if err != nil {
		err = fmt.Errorf("%w: %w; run the release that wrote it, or delete it to rejoin as a new voter", store.ErrCorrupt, err)
	}
	return d, err
}

// onElection passes a change of the election on. A deposed Replica has stepped down by the time that it returns.
func (e *engine) onElection(s leader.State) {
	e.update(func(now clock.Time) {
		old, wasLeading := e.election, e.member.Leading()
		e.election = s
		e.member.SetElection(now, member.Election{Elected: s.Leading, Epoch: s.LeaderEpoch, ValidUntil: s.ValidUntil})
		switch {
		case e.member.Leading():
		case wasLeading:
			e.steppedDown()
		case s.Leading != old.Leading || s.LeaderAddress != old.LeaderAddress:
			e.forwardToLeader()
		}
		if _, ok := e.member.ShouldClaim(now); ok {
			e.jobs.add(storeJob)
		}
	})
}

func (e *engine) steppedDown() {
	e.log.Info("no longer speaking for this member")
	e.unsaved = nil
	e.forwardToLeader()
}

// forwardToLeader has the mesh pass other members' calls to the leader, or refuse them while this replica has yet to claim the store.
func (e *engine) forwardToLeader() {
	if e.election.Leading {
		e.mesh.Forward("")
	} else {
		e.mesh.Forward(e.election.LeaderAddress)
	}
}

// onStore takes the store from a watch.
func (e *engine) onStore(s store.Snapshot, err error) {
	var d member.Document
	if err == nil {
		d, err = decode(s)
	}
	if err != nil && !errors.Is(err, store.ErrCorrupt) {
		return
	}
	e.update(func(now clock.Time) {
		if err == nil {
			e.member.Follow(now, s.UID, d)
		} else {
			e.member.StoreUnreadable(now)
		}
		if !e.member.Leading() { // The leader goes by its own writes.
			e.setStoreError(err)
		}
	})
}

// setStoreError logs an error that differs from the last. It needs mu.
func (e *engine) setStoreError(err error) {
	if err != nil && err.Error() != status.ErrorText(e.storeError) {
		e.log.Error("cannot use the store of votes", "error", err)
	}
	e.storeError = err
}

// syncStore saves or claims the store. One job does both, so that a save from an earlier
// epoch cannot land under a later claim.
func (e *engine) syncStore(ctx context.Context, _ string) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	e.mu.Lock()
	unsaved := e.unsaved
	epoch, shouldClaim := e.member.ShouldClaim(e.now())
	e.mu.Unlock()
	var err error
	if unsaved != nil {
		err = e.save(ctx, unsaved)
	} else if shouldClaim {
		err = e.claim(ctx, epoch)
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, store.ErrCorrupt), errors.Is(err, store.ErrTooLarge):
		e.update(func(clock.Time) { e.setStoreError(err) })
		return storeTimeout
	default:
		return storeRetry
	}
}

func (e *engine) claim(ctx context.Context, epoch uint64) error {
	s, err := e.store.Claim(ctx)
	if err != nil {
		return err
	}
	d, err := decode(s)
	if err != nil {
		return err
	}
	e.update(func(now clock.Time) {
		if e.member.Claimed(now, epoch, s.UID, d) {
			e.log.Info("speaking for this member", "member", e.mesh.Name())
			e.outbox, e.storeError = outbox{}, nil
			e.claims++
			e.mesh.Lead()
		}
	})
	return nil
}

func (e *engine) save(ctx context.Context, d *member.Document) error {
	err := e.write(ctx, *d)
	if errors.Is(err, store.ErrTooLarge) {
		err = e.write(ctx, d.WithoutMessages())
	}
	e.update(func(now clock.Time) {
		switch {
		case e.unsaved != d: // The replica has stepped down meanwhile.
		case err == nil:
			e.unsaved, e.storeError = nil, nil
			e.member.Saved(d)
		case errors.Is(err, store.ErrClaimLost), errors.Is(err, store.ErrCorrupt):
			e.member.StepDown(now)
			e.steppedDown()
		}
	})
	return err
}

func (e *engine) write(ctx context.Context, d member.Document) error {
	data, err := member.Encode(d)
	if err != nil {
		return err
	}
	return e.store.Save(ctx, data)
}
