package reconcile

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
	if got := len(listable(owners(20, 29))); got != workload.MaxWorkloads {
		t.Errorf("only %d usual names fit", got)
	}
	if got := listable(owners(63, 253)); len(got) == 0 || len(strings.Join(got, `","`)) > maxOwnerBytes {
		t.Errorf("%d of the longest names are said to fit", len(got))
	}
}
