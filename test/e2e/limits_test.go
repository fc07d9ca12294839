package e2e

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/sandbox"
)

func TestAGroupPastALimitWaitsForRoomAndDisturbsNoOther(t *testing.T) {
	f := newFleet(t, sandbox.Options{Clusters: []string{"eu"}, Replicas: 1})
	namespaces := make([]string, 1024)
	for i := range namespaces {
		namespaces[i] = fmt.Sprintf("n%062d", i)
	}
	group := func(i int) *v1alpha1.FailoverGroup {
		return &v1alpha1.FailoverGroup{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("wide-", i)}, Spec: v1alpha1.FailoverGroupSpec{Namespaces: namespaces}}
	}
	for i := range 5 {
		f.must(f.Cluster("eu").Client.Create(f.ctx, group(i)))
	}
	f.awaitCondition("eu", "wide-4", "SpecValid", "Invalid", "limit of 256 KiB")
	for i := range 4 {
		f.must(f.AwaitActive(f.ctx, group(i).Name, "eu"))
	}
	f.awaitCondition("eu", "wide-4", "Available", "Undecided", "past a limit")
	f.must(f.Cluster("eu").Client.Delete(f.ctx, group(0)))
	f.must(f.AwaitActive(f.ctx, "wide-4", "eu"))
}
