package cache

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Quotas holds the ResourceQuotas and LimitRanges of all namespaces.
type Quotas struct {
	quotas byNamespace[corev1.ResourceQuota]
	ranges byNamespace[[]corev1.LimitRangeItem]
}

// SetQuota adds or replaces a quota.
func (q *Quotas) SetQuota(quota *corev1.ResourceQuota) {
	q.quotas.set(quota, corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: quota.Namespace, Name: quota.Name}, Spec: quota.Spec, Status: quota.Status})
}

// RemoveQuota forgets a quota.
func (q *Quotas) RemoveQuota(quota *corev1.ResourceQuota) { q.quotas.remove(quota) }

// SetRange adds or replaces a LimitRange.
func (q *Quotas) SetRange(r *corev1.LimitRange) { q.ranges.set(r, r.Spec.Limits) }

// RemoveRange forgets a LimitRange.
func (q *Quotas) RemoveRange(r *corev1.LimitRange) { q.ranges.remove(r) }

// Quotas returns a namespace's quotas, sorted by name.
func (q *Quotas) Quotas(namespace string) []corev1.ResourceQuota { return q.quotas.list(namespace) }

// Limits returns the limits of all of a namespace's LimitRanges.
func (q *Quotas) Limits(namespace string) []corev1.LimitRangeItem {
	return slices.Concat(q.ranges.list(namespace)...)
}

type byNamespace[T any] struct {
	mu     sync.RWMutex // guards values
	values map[string]map[string]T
}

func (b *byNamespace[T]) set(o metav1.Object, value T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.values == nil {
		b.values = map[string]map[string]T{}
	}
	if b.values[o.GetNamespace()] == nil {
		b.values[o.GetNamespace()] = map[string]T{}
	}
	b.values[o.GetNamespace()][o.GetName()] = value
}

func (b *byNamespace[T]) remove(o metav1.Object) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if delete(b.values[o.GetNamespace()], o.GetName()); len(b.values[o.GetNamespace()]) == 0 {
		delete(b.values, o.GetNamespace())
	}
}

func (b *byNamespace[T]) list(namespace string) (values []T) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, name := range slices.Sorted(maps.Keys(b.values[namespace])) {
		values = append(values, b.values[namespace][name])
	}
	return values
}
