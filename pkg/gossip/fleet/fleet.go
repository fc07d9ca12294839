// Package fleet turns what users write into what the cores use: a Fleet into
// members and voters (fleet.go), a FailoverGroup into a spec (group.go), and a
// witness's files into both (witness.go).
package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
)

// Voters names the members whose votes the Fleet wants to count.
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

// Digest is equal in clusters whose Fleets agree. Addresses may differ, as behind
// NAT, and a wrong address or CA shows as an unreachable member anyway.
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
