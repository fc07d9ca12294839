// Package fleet converts what users write into the input of pkg/core: a Fleet into members and voters
// (fleet.go), a FailoverGroup into a spec (group.go), and a witness's files into its settings and Fleet
// (witness.go). limits.go bounds what all of a cluster's groups may use together.
package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// Voters returns the names of the Fleet's voters: those in spec.voters, or every member if that is empty.
func Voters(f *v1alpha1.Fleet) []string {
	var names []string
	for _, m := range f.Spec.Members {
		if len(f.Spec.Voters) == 0 || slices.Contains(f.Spec.Voters, m.Name) {
			names = append(names, string(m.Name))
		}
	}
	return names
}

// Member returns the named member, or nil. The Fleet may be nil.
func Member(f *v1alpha1.Fleet, name string) *v1alpha1.Member {
	if f == nil {
		return nil
	}
	if i := slices.IndexFunc(f.Spec.Members, func(m v1alpha1.Member) bool { return string(m.Name) == name }); i >= 0 {
		return &f.Spec.Members[i]
	}
	return nil
}

// Digest returns a hash that is equal in clusters whose Fleets agree. It leaves out addresses, which may
// differ behind NAT, and CAs. A wrong address or CA shows as an unreachable member anyway.
func Digest(f *v1alpha1.Fleet) string {
	spec := f.Spec.DeepCopy()
	for i := range spec.Members {
		spec.Members[i].Address, spec.Members[i].CABundle = "", ""
	}
	slices.Sort(spec.Voters)
	return digest(spec)
}

func digest[T *v1alpha1.FleetSpec | *v1alpha1.FailoverGroupSpec](spec T) string {
	data, _ := json.Marshal(spec) //nolint:errchkjson // These types came from JSON.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:6])
}
