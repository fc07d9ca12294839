package store

import (
	"context"
	"encoding/hex"
	"errors"
	"io/fs"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Load reads the store without claiming it. It returns the zero Snapshot if the store does not exist.
func Load(ctx context.Context, s Store) (snapshot Snapshot, err error) {
	switch s := s.(type) {
	case *File:
		found, readErr := s.read()
		if err = readErr; err == nil {
			snapshot = Snapshot{UID: hex.EncodeToString(found.id[:]), Data: found.data}
		}
	case *Kubernetes:
		object, found, readErr := s.read(ctx)
		if err = readErr; err == nil {
			snapshot = Snapshot{UID: string(object.UID), Data: found.data}
		}
	}
	if errors.Is(err, fs.ErrNotExist) || apierrors.IsNotFound(err) {
		err = nil
	}
	return snapshot, err
}
