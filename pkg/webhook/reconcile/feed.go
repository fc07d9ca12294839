package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// firstListPatience is how long a feed may get neither its objects nor an error before that is a fault.
const firstListPatience = 30 * time.Second

var errNoAnswer = errors.New("the API server has not listed them")

// A feed is one running watch.
type feed struct {
	// stop returns once the feed has delivered its last change.
	stop func()
	// prune forgets what its sink has called a stranger twice running, and says whether there was any.
	prune              func() bool
	restart            atomic.Pointer[context.CancelFunc]
	listed, everListed atomic.Bool
	fault              atomic.Pointer[error] // why it has never listed, or may no longer
	// doubted says that another read of the resource has failed since the feed last listed it.
	doubted atomic.Bool
}

func (f *feed) synced() bool { return f.listed.Load() }

func allSynced(feeds []*feed) bool {
	return !slices.ContainsFunc(feeds, func(f *feed) bool { return !f.synced() })
}

// doubt has the feed list again, as its watch may outlive the permission or the conversion webhook that began it.
func (f *feed) doubt() {
	if restart := f.restart.Load(); restart != nil && !f.doubted.Swap(true) {
		(*restart)()
	}
}

// unreadable says that the API server works but cannot serve a resource. For a
// custom one whose conversion webhook is broken, it answers 429 or 500.
func unreadable(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsTooManyRequests(err) || apierrors.IsInternalError(err)
}

// relist has the feed read everything again. It is not synced until then.
func (f *feed) relist() {
	f.listed.Store(false)
	if restart := f.restart.Load(); restart != nil {
		(*restart)()
	}
}

// source is a client of one resource, whose lists have type L.
type source[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// sink receives a feed's objects, of type O, reduced to type T.
type sink[O metav1.Object, T any] struct {
	labels, fields string
	strip          func(O) T
	// keep, unless nil, selects objects as no label selector can. One that stops passing it is removed.
	keep func(T) bool
	set  func(T)
	// remove gets the last value that set got for the name.
	remove func(T)
	// stranger, which only prune needs, says that a value is of no use, and removes it if it is to be forgotten.
	stranger func(value T, forget bool) bool
	// settled, unless nil, is told when the feed becomes synced, and whenever the fault is set or cleared.
	settled func()
}

// follow starts a feed. It is an informer without the second copy of each
// object, and with a short back-off: client-go's reaches a minute, for all of
// which the sweeper would be blind after an outage of the API server.
func follow[L runtime.Object, O metav1.Object, T any](ctx context.Context, s *Sweeper, name string, from source[L], to sink[O, T]) *feed {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	f := &feed{stop: func() { cancel(); <-done }}
	if to.settled == nil {
		to.settled = func() {}
	}
	noteFault := func(err error) {
		if err != nil && !f.synced() || apierrors.IsForbidden(err) || f.doubted.Load() && unreadable(err) {
			f.fault.Store(&err)
			to.settled()
		}
	}
	time.AfterFunc(firstListPatience, func() {
		if ctx.Err() == nil && !f.everListed.Load() && f.fault.Load() == nil {
			noteFault(errNoAnswer)
		}
	})
	lw := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			o.LabelSelector, o.FieldSelector = to.labels, to.fields
			list, err := from.List(ctx, o)
			if noteFault(err); apierrors.IsForbidden(err) {
				bell(nil).wait(ctx, retryDelay)
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			o.LabelSelector, o.FieldSelector = to.labels, to.fields
			w, err := from.Watch(ctx, o)
			if apierrors.IsTooManyRequests(err) {
				noteFault(err) // The reflector retries this for ever, and never falls back to a list.
			}
			return w, err
		},
	}
	kept := &store[O, T]{sink: to, feed: f, last: map[cache.ObjectName]T{}}
	f.prune = kept.prune
	s.running.Go(func() {
		defer close(done)
		for ctx.Err() == nil {
			run, restart := context.WithCancel(ctx)
			f.restart.Store(&restart)
			cache.NewReflectorWithOptions(lw, nil, kept, cache.ReflectorOptions{
				Name: name, TypeDescription: name,
				Backoff: &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: 4, Cap: time.Second},
			}).RunWithContext(run)
		}
	})
	return f
}

// store is what a reflector writes to, from one goroutine.
type store[O metav1.Object, T any] struct {
	sink[O, T]
	feed *feed

	mu   sync.Mutex // guards the rest, against prune
	last map[cache.ObjectName]T
	// suspects were strangers at the last prune.
	suspects map[cache.ObjectName]bool
}

func (s *store[O, T]) prune() (forgot bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	suspects := map[cache.ObjectName]bool{}
	for name, value := range s.last {
		switch forget := s.suspects[name]; {
		case !s.stranger(value, forget):
		case forget:
			delete(s.last, name)
			forgot = true
		default:
			suspects[name] = true
		}
	}
	if s.suspects = suspects; forgot {
		s.last = shrunk(s.last)
	}
	return forgot
}

// stripped stands in for an object while the reflector gathers a list.
type stripped[T any] struct {
	metav1.ObjectMeta
	value T
}

func (s *store[O, T]) reduce(obj any) (*stripped[T], error) {
	switch o := obj.(type) {
	case *stripped[T]:
		return o, nil
	case O:
		return &stripped[T]{metav1.ObjectMeta{Namespace: o.GetNamespace(), Name: o.GetName()}, s.strip(o)}, nil
	}
	return nil, fmt.Errorf("the watch gave a %T", obj)
}

func (s *store[O, T]) Transformer() cache.TransformFunc {
	return func(obj any) (any, error) { return s.reduce(obj) }
}

func (s *store[O, T]) Add(obj any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.add(obj)
}

func (s *store[O, T]) add(obj any) error {
	o, err := s.reduce(obj)
	if err != nil {
		return err
	}
	if name := cache.MetaObjectToName(o); s.keep == nil || s.keep(o.value) {
		s.last[name] = o.value
		s.set(o.value)
	} else {
		s.drop(name)
	}
	return nil
}

func (s *store[O, T]) drop(name cache.ObjectName) {
	if value, ok := s.last[name]; ok {
		delete(s.last, name)
		s.remove(value)
	}
}

func (s *store[O, T]) Update(obj any) error { return s.Add(obj) }

func (s *store[O, T]) Delete(obj any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	name, err := cache.ObjectToName(obj)
	s.drop(name)
	return err
}

func (s *store[O, T]) Replace(objs []any, _ string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.last
	s.last = map[cache.ObjectName]T{}
	for _, obj := range objs {
		if err := s.add(obj); err != nil {
			return err
		}
	}
	for name, value := range before {
		if _, kept := s.last[name]; !kept {
			s.remove(value)
		}
	}
	s.feed.doubted.Store(false)
	s.feed.everListed.Store(true)
	first := !s.feed.listed.Swap(true)
	if mended := s.feed.fault.Swap(nil) != nil; first || mended {
		s.settled()
	}
	return nil
}

func (s *store[O, T]) Resync() error { return nil }

func named(name string) string { return "metadata.name=" + name }

func whole[O any](o O) O { return o }
