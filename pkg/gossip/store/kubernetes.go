package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"
)

const (
	// ConfigMapName names the store in Baton's namespace.
	ConfigMapName = "baton-store"
	dataKey       = "store"

	rewatchDelay = 500 * time.Millisecond
	// watchLifetime bounds how long a connection that died silently goes unnoticed.
	watchLifetime = time.Minute
)

// Kubernetes is a Store in a ConfigMap. Its UID is the ConfigMap's, so a restore
// that recreates the object makes a new store.
type Kubernetes struct {
	configMaps typedcorev1.ConfigMapInterface
	name       string // the ConfigMap's name in error messages

	mu     sync.Mutex        // guards the fields below, and orders writes
	writer *writerState      // nil unless the store is claimed
	last   *corev1.ConfigMap // the version that the next write replaces
}

// NewKubernetes returns the store of the given namespace. It touches nothing until it is used.
func NewKubernetes(client kubernetes.Interface, namespace string) *Kubernetes {
	return &Kubernetes{
		configMaps: client.CoreV1().ConfigMaps(namespace),
		name:       "ConfigMap " + namespace + "/" + ConfigMapName,
	}
}

// Claim implements Store.
func (k *Kubernetes) Claim(ctx context.Context) (Snapshot, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.writer = nil
	var snapshot Snapshot
	err := retry.OnError(retry.DefaultRetry, isWriteConflict, func() error {
		object, found, err := k.read(ctx)
		if apierrors.IsNotFound(err) {
			meta := metav1.ObjectMeta{Name: ConfigMapName, Labels: map[string]string{"app.kubernetes.io/name": "baton"}}
			object, found, err = &corev1.ConfigMap{ObjectMeta: meta}, envelope{id: newToken()}, nil
		}
		if err != nil {
			return err
		}
		w := newWriterState(found)
		if err := k.write(ctx, w, object, found.data); err != nil {
			return err
		}
		k.writer, snapshot = w, Snapshot{UID: string(k.last.UID), Data: found.data}
		return nil
	})
	return snapshot, err
}

// Save implements Store.
func (k *Kubernetes) Save(ctx context.Context, data []byte) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.writer == nil {
		return errUnclaimed
	}
	retriable := func(err error) bool { return isWriteConflict(err) && !errors.Is(err, ErrClaimLost) }
	err := retry.OnError(retry.DefaultRetry, retriable, func() error {
		err := k.write(ctx, k.writer, k.last, data)
		if isWriteConflict(err) {
			if err := k.resolveConflict(ctx); err != nil {
				return err
			}
		}
		return err
	})
	if errors.Is(err, ErrClaimLost) {
		k.writer = nil
	}
	return err
}

// resolveConflict finds out why the ConfigMap changed. If the cause was only an edit of its metadata, or a
// write by this writer whose response was lost, the writer continues from the new version.
func (k *Kubernetes) resolveConflict(ctx context.Context) error {
	object, found, err := k.read(ctx)
	switch {
	case apierrors.IsNotFound(err), errors.Is(err, ErrCorrupt):
		return fmt.Errorf("%w: %w", ErrClaimLost, err)
	case err != nil:
		return err
	case object.UID != k.last.UID:
		return fmt.Errorf("%w: %s was deleted and made again", ErrClaimLost, k.name)
	}
	if err := k.writer.check(found); err != nil {
		return err
	}
	k.last = object
	return nil
}

// Watch calls notify with the store's current content, and after each change, until ctx ends. Changes in
// quick succession may be reported as one. While the store cannot be read, notify gets the error and must
// ignore the Snapshot.
//
// Each Snapshot comes from a consistent read that began after the previous call returned. Watch events only
// trigger those reads, as they may come from a stale cache. An informer would give neither guarantee.
func (k *Kubernetes) Watch(ctx context.Context, notify func(Snapshot, error)) {
	var last string
	report := func(snapshot Snapshot, writes uint64, err error) {
		if version := fmt.Sprintln(snapshot.UID, writes, err); ctx.Err() == nil && version != last {
			last = version
			notify(snapshot, err)
		}
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := k.watchOnce(ctx, report); err != nil {
			report(Snapshot{}, 0, err)
		}
	}, rewatchDelay)
}

// watchOnce reports the store's content until one watch ends.
func (k *Kubernetes) watchOnce(ctx context.Context, report func(Snapshot, uint64, error)) error {
	// The server ends the watch well before the deadline, unless it is out of reach.
	ctx, cancel := context.WithTimeout(ctx, watchLifetime)
	defer cancel()
	events, err := k.configMaps.Watch(ctx, metav1.ListOptions{
		FieldSelector:  "metadata.name=" + ConfigMapName,
		TimeoutSeconds: new(int64(watchLifetime.Seconds() * 3 / 4)),
	})
	if err != nil {
		return fmt.Errorf("watching %s: %w", k.name, err)
	}
	defer events.Stop()
	for {
		switch object, found, err := k.read(ctx); {
		case err == nil:
			report(Snapshot{UID: string(object.UID), Data: found.data}, found.writes, nil)
		case apierrors.IsNotFound(err):
			report(Snapshot{}, 0, nil)
		case errors.Is(err, ErrCorrupt):
			report(Snapshot{}, 0, err)
		default:
			return err
		}
		if event, ok := <-events.ResultChan(); !ok || event.Type == watch.Error {
			return nil
		}
	}
}

func (k *Kubernetes) read(ctx context.Context) (*corev1.ConfigMap, envelope, error) {
	object, err := k.configMaps.Get(ctx, ConfigMapName, metav1.GetOptions{})
	if err != nil {
		return nil, envelope{}, fmt.Errorf("reading %s: %w", k.name, err)
	}
	found, err := decodeNamed(k.name, object.BinaryData[dataKey])
	return object, found, err
}

// DataOf returns what a store's ConfigMap holds.
func DataOf(object *corev1.ConfigMap) ([]byte, error) {
	found, err := decodeNamed("ConfigMap "+object.Name, object.BinaryData[dataKey])
	return found.data, err
}

// write replaces exactly the given version of the ConfigMap, or creates it.
func (k *Kubernetes) write(ctx context.Context, w *writerState, previous *corev1.ConfigMap, data []byte) error {
	raw, err := w.next(data)
	if err != nil {
		return err
	}
	object := previous.DeepCopy()
	object.BinaryData = map[string][]byte{dataKey: raw}
	if object.UID == "" {
		object, err = k.configMaps.Create(ctx, object, metav1.CreateOptions{})
	} else {
		object, err = k.configMaps.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", k.name, err)
	}
	k.last, w.confirmed = object, w.sent
	return nil
}

// isWriteConflict reports whether a write failed because another change came first.
func isWriteConflict(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}
