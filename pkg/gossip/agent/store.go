package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/core/member"
	"github.com/baton-k8s/baton/pkg/gossip/leader"
	"github.com/baton-k8s/baton/pkg/gossip/store"
)

const (
	storeTimeout = 3 * time.Second
	storeRetry   = 250 * time.Millisecond
)

// snapshot is a store's content, decoded.
type snapshot struct {
	uid      string
	document member.Document
}

// written is a document with the checksum of its bytes.
type written struct {
	sum      [sha256.Size]byte
	document member.Document
}

func (e *engine) decode(s store.Snapshot, err error) (*snapshot, error) {
	if err != nil {
		return nil, err
	}
	decoded := &snapshot{uid: s.UID}
	if own := e.saved.Load(); own != nil && own.sum == sha256.Sum256(s.Data) {
		decoded.document = own.document
	} else if len(s.Data) > 0 {
		if decoded.document, err = member.Decode[member.Document](s.Data); err != nil {
			return nil, fmt.Errorf("%w: %w; run the release that wrote it, or delete it to rejoin as a new voter", store.ErrCorrupt, err)
		}
	}
	return decoded, nil
}

// onElection must have silenced the Member by the time that it returns.
func (e *engine) onElection(s leader.State) {
	e.update(func(now clock.Time) {
		old := e.election
		e.election = s
		switch {
		case e.speaking && s.Speaking && s.Reign == old.Reign:
			e.member.SetLease(s.ValidUntil)
		case e.speaking:
			e.silence(now)
		case s.Speaking != old.Speaking || s.SpeakerAddress != old.SpeakerAddress:
			e.forward()
		}
		e.wakeStore.raise()
	})
}

func (e *engine) silence(now clock.Time) {
	e.log.Info("no longer speaking for this member")
	e.speaking, e.unsaved = false, nil
	e.member.Silence()
	e.forward()
	if e.followed != nil {
		e.member.Follow(now, e.followed.uid, e.followed.document)
	}
}

func (e *engine) forward() {
	if e.election.Speaking {
		e.mesh.Forward("")
	} else {
		e.mesh.Forward(e.election.SpeakerAddress)
	}
}

// onStore takes the store from a watch.
func (e *engine) onStore(raw store.Snapshot, err error) {
	s, err := e.decode(raw, err)
	if err != nil && !errors.Is(err, store.ErrCorrupt) {
		return
	}
	e.update(func(now clock.Time) {
		switch {
		case e.removed && err == nil && s.uid == "": // The store goes with the namespace, and the seats are still to be pinned.
		case err == nil:
			e.followed = s
			e.member.Follow(now, s.uid, s.document)
			if !e.speaking {
				e.noteStore(nil)
			}
		case e.speaking:
			e.member.Node().Touch() // The write will fail, and end this replica's voting.
		default:
			e.noteStore(err)
			if e.followed == nil { // With no proof of a seat, the enforcers must hear that it has none.
				e.member.Follow(now, "", member.Document{})
			}
		}
	})
}

func (e *engine) noteStore(err error) {
	if err != nil && (e.storeError == nil || e.storeError.Error() != err.Error()) {
		e.log.Error("cannot use the store of votes", "error", err)
	}
	e.storeError = err
}

// keepStore claims and saves the store until ctx ends. One goroutine does both, so
// that a save from an earlier reign cannot land under a later claim.
func (e *engine) keepStore(ctx context.Context) error {
	for {
		wake, retry := e.wakeStore, (<-chan time.Time)(nil)
		if err := e.tendStore(ctx); err != nil {
			wake, retry = nil, time.After(storeRetry)
			if errors.Is(err, store.ErrCorrupt) || errors.Is(err, store.ErrTooLarge) {
				e.update(func(clock.Time) { e.noteStore(err) })
				retry = time.After(storeTimeout)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-wake:
		case <-retry:
		}
	}
}

func (e *engine) tendStore(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	e.mu.Lock()
	election, speaking, unsaved := e.election, e.speaking, e.unsaved
	e.mu.Unlock()
	switch {
	case unsaved != nil:
		return e.save(ctx, unsaved)
	case !speaking && election.Valid(e.now()):
		return e.claim(ctx, election.Reign)
	default:
		return nil
	}
}

func (e *engine) claim(ctx context.Context, reign uint64) error {
	s, err := e.decode(e.store.Claim(ctx))
	if err != nil {
		return err
	}
	e.update(func(now clock.Time) {
		if e.election.Reign != reign || !e.election.Valid(now) {
			return
		}
		e.log.Info("speaking for this member", "member", e.mesh.Name())
		e.speaking, e.followed, e.outbox = true, s, outbox{}
		e.spells++
		e.noteStore(nil)
		e.member.Speak(now, s.uid, s.document, e.election.ValidUntil)
		e.mesh.Speak()
	})
	return nil
}

func (e *engine) save(ctx context.Context, d *member.Document) error {
	err := e.write(ctx, *d)
	if errors.Is(err, store.ErrTooLarge) {
		err = e.write(ctx, d.Terse())
	}
	e.update(func(now clock.Time) {
		switch {
		case e.unsaved != d:
		case err == nil:
			e.unsaved = nil
			e.member.Saved(d)
			e.noteStore(nil)
		case errors.Is(err, store.ErrDeposed), errors.Is(err, store.ErrCorrupt):
			e.silence(now)
		}
	})
	return err
}

func (e *engine) write(ctx context.Context, d member.Document) error {
	data, err := member.Encode(d)
	if err != nil {
		return err
	}
	e.saved.Store(&written{sha256.Sum256(data), d})
	return e.store.Save(ctx, data)
}
