package kube

import (
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/listers"
	"k8s.io/client-go/tools/cache"
)

// Object is a Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Strip removes the two large parts of an object's metadata, which Baton does not read from a cache.
func Strip[O Object](o O) O {
	annotations := o.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	o.SetAnnotations(annotations)
	o.SetManagedFields(nil)
	return o
}

// A Lister returns the cached objects of a namespace, or of metav1.NamespaceAll, sorted by name. They must not be changed.
type Lister[O Object] func(namespace string) []O

// WatchAll registers an informer for the objects that match a label selector. onChange gets the namespace of each change.
func WatchAll[O Object, L runtime.Object](c *Client, resource string, source Source[L], selector string, onChange func(namespace string)) Lister[O] {
	indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	c.Register(NewInformer(resource, source, Handler[O, O]{Labels: selector, Transform: Strip[O], OnChange: func(o O, exists bool) {
		// The indexer fails only for a value with no metadata, here and in List below.
		if exists {
			_ = indexer.Update(o)
		} else {
			_ = indexer.Delete(o)
		}
		onChange(o.GetNamespace())
	}}))
	lister := listers.New[O](indexer, schema.GroupResource{Resource: resource})
	return func(namespace string) []O {
		objects, _ := listers.NewNamespaced(lister, namespace).List(labels.Everything())
		slices.SortFunc(objects, func(a, b O) int { return strings.Compare(a.GetName(), b.GetName()) })
		return objects
	}
}

// WatchOne registers an informer for the object of one name. The result holds its
// transformed value, or nil while it does not exist. onChange is called after each change.
func WatchOne[L runtime.Object, O Object, T any](c *Client, resource string, source Source[L], name string, transform func(O) *T, onChange func(*T)) *atomic.Pointer[T] {
	var latest atomic.Pointer[T]
	c.Register(NewInformer(resource, source, Handler[O, *T]{Fields: "metadata.name=" + name, Transform: transform, OnChange: func(value *T, exists bool) {
		if !exists {
			value = nil
		}
		latest.Store(value)
		onChange(value)
	}}))
	return &latest
}
