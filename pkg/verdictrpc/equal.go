package verdictrpc

import (
	"reflect"
	"slices"

	"github.com/baton-k8s/baton/pkg/contract"
)

func sameLease(a, b *contract.Lease) bool {
	return a == b || a != nil && b != nil && *a == *b
}

// sameBody compares all but Lease and Remote.
func sameBody(a, b contract.Verdict) bool {
	return reflect.DeepEqual(withoutLeaseAndRemote(a), withoutLeaseAndRemote(b))
}

func withoutLeaseAndRemote(g contract.Verdict) *contract.Verdict {
	g.Lease, g.Remote = nil, nil
	return &g
}

func sameReport(a, b contract.Report) bool {
	same := sameWorkloads(a.Workloads, b.Workloads)
	a.Workloads, b.Workloads = nil, nil
	return same && reflect.DeepEqual(a, b)
}

func sameRemote(a, b []contract.Remote) bool {
	return slices.EqualFunc(a, b, func(a, b contract.Remote) bool {
		return a.Cluster == b.Cluster && a.Active == b.Active && a.Previous == b.Previous &&
			sameWorkloads(a.Workloads, b.Workloads)
	})
}

// sameWorkloads takes constant time when it is given the same slice twice.
func sameWorkloads(a, b []contract.Workload) bool {
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0] || slices.Equal(a, b))
}
