package verdict

import (
	"reflect"
	"slices"
)

func sameLease(a, b *Lease) bool {
	return a == b || a != nil && b != nil && *a == *b
}

// sameBody compares all but Lease and Remote.
func sameBody(a, b Group) bool { return reflect.DeepEqual(body(a), body(b)) }

func body(g Group) *Group {
	g.Lease, g.Remote = nil, nil
	return &g
}

func sameReport(a, b Report) bool {
	same := sameWorkloads(a.Workloads, b.Workloads)
	a.Workloads, b.Workloads = nil, nil
	return same && reflect.DeepEqual(a, b)
}

func sameRemote(a, b []Remote) bool {
	return slices.EqualFunc(a, b, func(a, b Remote) bool {
		return a.Cluster == b.Cluster && a.Active == b.Active && a.Previous == b.Previous &&
			sameWorkloads(a.Workloads, b.Workloads)
	})
}

// sameWorkloads takes constant time when it is given the same slice twice.
func sameWorkloads(a, b []Workload) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0] || slices.Equal(a, b))
}
