package bench

import (
	"testing"

	"github.com/baton-k8s/baton/test/sandbox"
)

// renewals fails the benchmark if a lease has lapsed.
func renewals(b *testing.B, replicas ...*sandbox.Replica) sandbox.Renewals {
	b.Helper()
	r, err := sandbox.ReadRenewals(b.Context(), replicas...)
	if err != nil {
		b.Fatal(err)
	}
	if r.Lapses > 0 {
		b.Errorf("%g leases lapsed", r.Lapses)
	}
	return r
}
