// Package store keeps a member's votes durably, as one opaque blob.
//
// A cluster uses [Kubernetes], a ConfigMap that its replicas share. A witness
// uses [File]. Both hold the same envelope (envelope.go): a format version, a
// checksum, the writer's claim, a count of writes and the compressed data.
//
// A writer first calls Claim, which puts a new random token in the envelope as a fence. Save replaces only an
// envelope that has this token and is no older than the last one saved, so a writer that was paused and
// replaced can never overwrite its successor.
//
// A member that forgets a vote could grant the same seat twice. Damaged data is
// therefore an error, is never overwritten and never reads as a new store.
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
)

var (
	// ErrClaimLost means that the store is not as this writer left it. The writer must discard what it holds in
	// memory, and claim the store before it saves again.
	ErrClaimLost = errors.New("the store is no longer this writer's")

	// ErrCorrupt means that the store exists and cannot be read. The error names
	// the cause and the remedy.
	ErrCorrupt = errors.New("the store is unreadable")

	// ErrTooLarge means that the data is over a size limit. Nothing was written, and the claim is still
	// valid.
	ErrTooLarge = errors.New("the data is too large for the store")
)

// Snapshot is the store's content at one moment.
type Snapshot struct {
	// UID distinguishes this store from any other that has had the same name.
	UID string
	// Data is empty for a new store.
	Data []byte
}

// Store is one member's durable blob. It is safe for concurrent use.
type Store interface {
	// Claim creates the store if it is absent, and rewrites it so that no write by an earlier writer can
	// succeed. The last claim wins, so a caller that needs a right to write must check that it still has that
	// right after Claim returns.
	Claim(ctx context.Context) (Snapshot, error)

	// Save replaces the data. Its error says that the claim is lost if the store was claimed, replaced,
	// rolled back or deleted since Claim. After any other error the write may or may not take effect, and
	// Save may be called again.
	Save(ctx context.Context, data []byte) error
}

var errUnclaimed = fmt.Errorf("%w: it has not been claimed", ErrClaimLost)

// writerState is what a writer knows about its own writes since it claimed the store.
type writerState struct {
	id, claim token
	confirmed uint64 // the number of the last write that is known to have succeeded
	sent      uint64 // the number of the last write that was attempted
}

// newWriterState starts a new claim on top of the given envelope.
func newWriterState(found envelope) *writerState {
	return &writerState{id: found.id, claim: newToken(), confirmed: found.writes, sent: found.writes}
}

// next encodes the writer's next write.
func (w *writerState) next(data []byte) ([]byte, error) {
	w.sent++
	return envelope{id: w.id, claim: w.claim, writes: w.sent, data: data}.encode()
}

// check returns an error unless this writer may replace the envelope.
func (w *writerState) check(found envelope) error {
	switch {
	case found.claim != w.claim:
		return fmt.Errorf("%w: it bears another writer's claim", ErrClaimLost)
	case found.writes < w.confirmed:
		return fmt.Errorf("%w: it was rolled back from write %d to write %d", ErrClaimLost, w.confirmed, found.writes)
	}
	return nil
}

type token [16]byte

func newToken() (t token) {
	_, _ = rand.Read(t[:]) // It never fails.
	return t
}
