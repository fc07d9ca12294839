package verdicts

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/baton-k8s/baton/pkg/workload"
)

// AllowancesName is the ConfigMap that lists the workloads which an upgrade of Baton left as they were. Its keys are their UIDs.
const AllowancesName = "baton-allowances"

const allowancesVersion = 1

// Allowances is the content of that ConfigMap.
type Allowances struct {
	Created time.Time
	ByUID   map[types.UID]workload.Allowance
	Groups  map[types.UID]string
}

// StoredAllowance is one value of the ConfigMap.
type StoredAllowance struct {
	Version  int    `json:"version"`
	Group    string `json:"group"`
	Workload string `json:"workload,omitempty"`
	workload.Allowance
}

// Encode returns the value as it is stored, in the current version.
func (a StoredAllowance) Encode() string {
	a.Version = allowancesVersion
	data, _ := json.Marshal(a) // Strings, numbers and booleans always encode.
	return string(data)
}

func readAllowances(m *corev1.ConfigMap) *Allowances {
	a := &Allowances{m.CreationTimestamp.Time, map[types.UID]workload.Allowance{}, map[types.UID]string{}}
	for uid, text := range m.Data {
		var stored StoredAllowance
		if json.Unmarshal([]byte(text), &stored) == nil && stored.Version == allowancesVersion {
			a.ByUID[types.UID(uid)], a.Groups[types.UID(uid)] = stored.Allowance, stored.Group
		}
	}
	return a
}
