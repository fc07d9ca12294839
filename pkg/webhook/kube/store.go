package kube

import (
	"fmt"
	"maps"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// store is what an informer's reflector writes to. It passes each change on to the handler.
type store[O metav1.Object, T any] struct {
	Handler[O, T]
	onList func()

	mu     sync.Mutex // guards the rest, as prune runs beside the reflector
	values map[cache.ObjectName]T
	// unmanaged has the objects that were unmanaged at the last prune.
	unmanaged map[cache.ObjectName]bool
}

// transformed stands in for an object while the reflector gathers a list.
type transformed[T any] struct {
	metav1.ObjectMeta
	value T
}

func (s *store[O, T]) transform(obj any) (*transformed[T], error) {
	switch o := obj.(type) {
	case *transformed[T]:
		return o, nil
	case O:
		return &transformed[T]{metav1.ObjectMeta{Namespace: o.GetNamespace(), Name: o.GetName()}, s.Transform(o)}, nil
	}
	return nil, fmt.Errorf("the watch gave a %T", obj)
}

func (s *store[O, T]) Transformer() cache.TransformFunc {
	return func(obj any) (any, error) { return s.transform(obj) }
}

func (s *store[O, T]) Add(obj any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.add(obj)
}

func (s *store[O, T]) Update(obj any) error { return s.Add(obj) }

func (s *store[O, T]) Delete(obj any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	name, err := cache.ObjectToName(obj)
	s.remove(name)
	return err
}

func (s *store[O, T]) Replace(objects []any, _ string) error {
	err := s.replace(objects)
	if err == nil {
		s.onList()
	}
	return err
}

func (s *store[O, T]) Resync() error { return nil }

func (s *store[O, T]) add(obj any) error {
	o, err := s.transform(obj)
	if err != nil {
		return err
	}
	if name := cache.MetaObjectToName(o); s.Filter == nil || s.Filter(o.value) {
		s.values[name] = o.value
		s.OnChange(o.value, true)
	} else {
		s.remove(name)
	}
	return nil
}

func (s *store[O, T]) remove(name cache.ObjectName) {
	if value, ok := s.values[name]; ok {
		delete(s.values, name)
		s.OnChange(value, false)
	}
}

func (s *store[O, T]) replace(objects []any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.values
	s.values = map[cache.ObjectName]T{}
	for _, obj := range objects {
		if err := s.add(obj); err != nil {
			return err
		}
	}
	for name, value := range before {
		if _, kept := s.values[name]; !kept {
			s.OnChange(value, false)
		}
	}
	return nil
}

func (s *store[O, T]) prune() (dropped bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.unmanaged
	s.unmanaged = map[cache.ObjectName]bool{}
	for name, value := range s.values {
		switch drop := before[name]; {
		case !s.Unmanaged(value, drop):
		case drop:
			delete(s.values, name)
			dropped = true
		default:
			s.unmanaged[name] = true
		}
	}
	if dropped {
		s.values = maps.Collect(maps.All(s.values)) // A map never frees the room of deleted keys.
	}
	return dropped
}
