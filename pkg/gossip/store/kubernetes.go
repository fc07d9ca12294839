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
	name       string // as errors give it

	mu     sync.Mutex        // guards what follows, and orders writes
	tenure *tenure           // nil unless the store is claimed
	last   *corev1.ConfigMap // the version that the next write replaces
}

var _ Store = (*Kubernetes)(nil)

// NewKubernetes returns the store of the given namespace. It touches nothing until it is used.
func NewKubernetes(client kubernetes.Interface, namespace string) *Kubernetes {
	return &Kubernetes{
		configMaps: client.CoreV1().ConfigMaps(namespace),
		name:       "ConfigMap " + namespace + "/" + ConfigMapName,
	}
}

// Load implements Store.
func (k *Kubernetes) Load(ctx context.Context) (Snapshot, error) {
	snapshot, _, err := k.load(ctx)
	return snapshot, err
}

func (k *Kubernetes) load(ctx context.Context) (_ Snapshot, writes uint64, _ error) {
	object, found, err := k.read(ctx)
	if apierrors.IsNotFound(err) {
		return Snapshot{}, 0, nil
	}
	if err != nil {
		return Snapshot{}, 0, err
	}
	return Snapshot{UID: string(object.UID), Data: found.data}, found.writes, nil
}

// Claim implements Store.
func (k *Kubernetes) Claim(ctx context.Context) (Snapshot, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.tenure = nil
	var snapshot Snapshot
	err := retry.OnError(retry.DefaultRetry, overtaken, func() error {
		object, found, err := k.read(ctx)
		if apierrors.IsNotFound(err) {
			object, found, err = newConfigMap(), envelope{id: newToken()}, nil
		}
		if err != nil {
			return err
		}
		t := newTenure(found)
		if err := k.write(ctx, t, object, found.data); err != nil {
			return err
		}
		k.tenure, snapshot = t, Snapshot{UID: string(k.last.UID), Data: found.data}
		return nil
	})
	return snapshot, err
}

// Save implements Store.
func (k *Kubernetes) Save(ctx context.Context, data []byte) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.tenure == nil {
		return errUnclaimed
	}
	again := func(err error) bool { return overtaken(err) && !errors.Is(err, ErrDeposed) }
	err := retry.OnError(retry.DefaultRetry, again, func() error {
		err := k.write(ctx, k.tenure, k.last, data)
		if overtaken(err) {
			if err := k.catchUp(ctx); err != nil {
				return err
			}
		}
		return err
	})
	if errors.Is(err, ErrDeposed) {
		k.tenure = nil
	}
	return err
}

// catchUp finds out why the ConfigMap changed. If it was only a new label, or a
// write of this tenure whose answer was lost, the tenure goes on from there.
func (k *Kubernetes) catchUp(ctx context.Context) error {
	object, found, err := k.read(ctx)
	switch {
	case apierrors.IsNotFound(err), errors.Is(err, ErrCorrupt):
		return fmt.Errorf("%w: %w", ErrDeposed, err)
	case err != nil:
		return err
	case object.UID != k.last.UID:
		return fmt.Errorf("%w: %s was deleted and made again", ErrDeposed, k.name)
	}
	if err := k.tenure.check(found); err != nil {
		return err
	}
	k.last = object
	return nil
}

// Watch calls notify with the store as it is, and after each change, until ctx
// ends. Changes in quick succession may be reported as one. While the store
// cannot be read, notify gets the error, and the Snapshot means nothing.
//
// Each Snapshot comes from a consistent read that began after the previous call
// returned. Events only prompt those reads, as they may come from a stale cache.
func (k *Kubernetes) Watch(ctx context.Context, notify func(Snapshot, error)) {
	type version struct {
		uid, fault string
		writes     uint64
	}
	var last *version
	report := func(snapshot Snapshot, writes uint64, err error) {
		now := version{uid: snapshot.UID, writes: writes}
		if err != nil {
			now.fault = err.Error()
		}
		if ctx.Err() == nil && (last == nil || *last != now) {
			last = &now
			notify(snapshot, err)
		}
	}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := k.follow(ctx, report); err != nil {
			report(Snapshot{}, 0, err)
		}
	}, rewatchDelay)
}

// follow reports the store for the life of one watch.
func (k *Kubernetes) follow(ctx context.Context, report func(Snapshot, uint64, error)) error {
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
		snapshot, writes, err := k.load(ctx)
		if err != nil && !errors.Is(err, ErrCorrupt) {
			return err
		}
		report(snapshot, writes, err)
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
	found, err := open(k.name, object.BinaryData[dataKey])
	return object, found, err
}

// DataOf returns what a store's ConfigMap holds.
func DataOf(object *corev1.ConfigMap) ([]byte, error) {
	found, err := open("ConfigMap "+object.Name, object.BinaryData[dataKey])
	return found.data, err
}

// write replaces exactly the given version of the ConfigMap, or creates it.
func (k *Kubernetes) write(ctx context.Context, t *tenure, over *corev1.ConfigMap, data []byte) error {
	raw, err := t.next(data)
	if err != nil {
		return err
	}
	object := over.DeepCopy()
	object.BinaryData = map[string][]byte{dataKey: raw}
	if object.UID == "" {
		object, err = k.configMaps.Create(ctx, object, metav1.CreateOptions{})
	} else {
		object, err = k.configMaps.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", k.name, err)
	}
	k.last, t.landed = object, t.sent
	return nil
}

// overtaken reports whether a write failed because another came first.
func overtaken(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

func newConfigMap() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name:   ConfigMapName,
		Labels: map[string]string{"app.kubernetes.io/name": "baton"},
	}}
}
