//go:build unix

package store

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// File is a Store in one file. From Claim until Close it locks a second file,
// whose name ends in ".lock", against other processes.
type File struct {
	path string

	mu     sync.Mutex   // guards the fields below, and orders writes
	target string       // path, with symbolic links followed
	lock   *flock.Flock // nil until the first Claim
	writer *writerState // nil unless the store is claimed
}

// NewFile returns the store at path. It touches nothing until it is used.
func NewFile(path string) *File { return &File{path: path} }

// Claim implements Store. It fails while another process has the store.
func (f *File) Claim(context.Context) (Snapshot, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.writer = nil
	if err := f.acquire(); err != nil {
		return Snapshot{}, err
	}
	found, err := f.read()
	if errors.Is(err, fs.ErrNotExist) {
		found, err = envelope{id: newToken()}, nil
	}
	if err != nil {
		return Snapshot{}, err
	}
	w := newWriterState(found)
	if err := f.write(w, found.data); err != nil {
		return Snapshot{}, err
	}
	f.writer = w
	return Snapshot{UID: hex.EncodeToString(found.id[:]), Data: found.data}, nil
}

// Save implements Store.
func (f *File) Save(_ context.Context, data []byte) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.writer == nil {
		return errUnclaimed
	}
	found, err := f.read()
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, ErrCorrupt):
		err = fmt.Errorf("%w: %w", ErrClaimLost, err)
	case err != nil:
		return err
	default:
		err = f.writer.check(found)
	}
	if err != nil {
		f.writer = nil
		return err
	}
	return f.write(f.writer, data)
}

// Close ends the claim, and lets another process have the store.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	lock := f.lock
	f.lock, f.writer = nil, nil
	if lock == nil {
		return nil
	}
	return lock.Close()
}

func (f *File) acquire() error {
	if f.lock != nil {
		return nil
	}
	// Symbolic links are resolved first. Otherwise a rename would replace the link, and each name of the file
	// would have its own lock.
	target := f.path
	if _, err := os.Lstat(f.path); err == nil {
		if target, err = filepath.EvalSymlinks(f.path); err != nil {
			return fmt.Errorf("following the link %s to the state file: %w", f.path, err)
		}
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return fmt.Errorf("making the state file's directory: %w", err)
	}
	lock := flock.New(target + ".lock")
	locked, err := lock.TryLock()
	if err != nil {
		return fmt.Errorf("locking the state file: %w", err)
	}
	if !locked {
		return fmt.Errorf("state file %s is in use by another process; stop that one, or give each its own file", f.path)
	}
	f.target, f.lock = target, lock
	return nil
}

func (f *File) read() (envelope, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return envelope{}, fmt.Errorf("reading the state file: %w", err)
	}
	raw, err := io.ReadAll(io.LimitReader(file, MaxStored+1))
	if err := errors.Join(err, file.Close()); err != nil {
		return envelope{}, fmt.Errorf("reading the state file: %w", err)
	}
	return decodeNamed("state file "+f.path, raw)
}

func (f *File) write(w *writerState, data []byte) error {
	raw, err := w.next(data)
	if err != nil {
		return err
	}
	if err := replaceFile(f.target, raw); err != nil {
		return fmt.Errorf("writing the state file: %w", err)
	}
	w.confirmed = w.sent
	return nil
}

func replaceFile(path string, content []byte) error {
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if _, err := pending.Write(content); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	// Until the directory is synced too, a power cut can bring the old file back.
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
