package store

import (
	"context"
	"errors"
	"io/fs"
)

// Load returns the data in a store without claiming it, or nil if the store does not exist.
func Load(ctx context.Context, s Store) ([]byte, error) {
	if k, ok := s.(*Kubernetes); ok {
		snapshot, _, err := k.load(ctx)
		return snapshot.Data, err
	}
	found, err := s.(*File).read() //nolint:errcheck // There are only two kinds of Store.
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return found.data, err
}
