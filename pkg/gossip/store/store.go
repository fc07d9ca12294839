// Package store keeps a member's votes durably, as one blob that it does not
// look into.
//
// A cluster uses [Kubernetes], a ConfigMap that its replicas share. A witness
// uses [File]. Both hold the same envelope (envelope.go): a format version, a
// checksum, the writer's claim, a count of writes and the compressed data.
//
// A writer first calls Claim, which puts a fresh random claim in the envelope.
// Each Save replaces only an envelope that bears this claim and is no older
// than the last one saved, so a writer that was paused and replaced can never
// overwrite its successor.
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
	// ErrDeposed means that the store is not as this writer left it. The writer
	// must forget what it holds in memory, and claim the store before it saves again.
	ErrDeposed = errors.New("the store is no longer this writer's")

	// ErrCorrupt means that the store exists and cannot be read. The error names
	// the cause and the remedy.
	ErrCorrupt = errors.New("the store is unreadable")

	// ErrTooLarge means that the data is over a size limit. Nothing was written,
	// and the claim stands.
	ErrTooLarge = errors.New("the data is too large for the store")
)

// Snapshot is the store's content at one moment.
type Snapshot struct {
	// UID tells this store from any other that has had its name.
	UID string
	// Data is empty for a new store.
	Data []byte
}

// Store is one member's durable blob. It is safe for concurrent use.
type Store interface {
	// Load reads the store and changes nothing. A store that does not exist yet
	// is the zero Snapshot.
	Load(ctx context.Context) (Snapshot, error)

	// Claim creates the store if it is absent, and rewrites it so that no write
	// of an earlier writer can land. The last claim wins, so a caller that needs
	// a right to write must check that it still has it after Claim returns.
	Claim(ctx context.Context) (Snapshot, error)

	// Save replaces the data. It returns ErrDeposed if the store was claimed,
	// replaced, rolled back or deleted since Claim. After any other error the
	// write may or may not land, and Save may be called again.
	Save(ctx context.Context, data []byte) error
}

var errUnclaimed = fmt.Errorf("%w: it has not been claimed", ErrDeposed)

// tenure is what a writer knows of its own writes since it claimed the store.
type tenure struct {
	id, claim token
	landed    uint64 // the last write that is known to have landed
	sent      uint64 // the last write that may have
}

// newTenure starts a tenure that follows the given envelope.
func newTenure(found envelope) *tenure {
	return &tenure{id: found.id, claim: newToken(), landed: found.writes, sent: found.writes}
}

// next encodes the tenure's next write.
func (t *tenure) next(data []byte) ([]byte, error) {
	t.sent++
	return envelope{id: t.id, claim: t.claim, writes: t.sent, data: data}.encode()
}

// check returns ErrDeposed unless the envelope is one that this tenure may replace.
func (t *tenure) check(found envelope) error {
	switch {
	case found.claim != t.claim:
		return fmt.Errorf("%w: it bears another writer's claim", ErrDeposed)
	case found.writes < t.landed:
		return fmt.Errorf("%w: it was rolled back from write %d to write %d", ErrDeposed, t.landed, found.writes)
	}
	return nil
}

type token [16]byte

func newToken() (t token) {
	_, _ = rand.Read(t[:]) // It never fails.
	return t
}
