package registration

import (
	"slices"
	"strings"
	"testing"

	"github.com/baton-k8s/baton/pkg/workload"
)

func TestTheMostWorkloadsAreListedUnlessTheirNamesAreLong(t *testing.T) {
	owners := func(namespace, name int) []string {
		return slices.Repeat([]string{strings.Repeat("n", namespace) + "/ReplicaSet/" + strings.Repeat("w", name) + "-"}, workload.MaxWorkloads)
	}
	if got, _ := splitAtBytes(owners(20, 29), maxOwnerBytes); len(got) != workload.MaxWorkloads {
		t.Errorf("only %d usual names fit", len(got))
	}
	got, others := splitAtBytes(owners(63, 253), maxOwnerBytes)
	if len(got) == 0 || len(strings.Join(got, `","`)) > maxOwnerBytes || len(got)+len(others) != workload.MaxWorkloads {
		t.Errorf("%d of the longest names are said to fit, and %d not to", len(got), len(others))
	}
}
