package identity_test

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/identity"
	"github.com/baton-k8s/baton/test/meshtest"
)

func TestACertificateFromAClockThatIsAheadIsAccepted(t *testing.T) {
	ca := meshtest.NewCA("eu")
	cas, err := identity.ParseCABundle(ca.Bundle())
	if err != nil {
		t.Fatal(err)
	}
	for ahead, accepted := range map[time.Duration]bool{5 * time.Minute: true, 59 * time.Minute: true, 2 * time.Hour: false} {
		pair := ca.Issue("eu", func(c *x509.Certificate) { c.NotBefore = time.Now().Add(ahead) })
		if err := identity.Verify([]*x509.Certificate{pair.TLS().Leaf}, cas); err == nil != accepted {
			t.Errorf("%s ahead: got %v", ahead, err)
		}
	}
}
