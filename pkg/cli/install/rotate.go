package install

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	certutil "k8s.io/client-go/util/cert"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
	"github.com/baton-k8s/baton/pkg/identity"
)

// Member returns the named member, which must be in the Fleet.
func (t *Tree) Member(name string) (*v1alpha1.Member, error) {
	if m := fleet.Member(t.fleet.Fleet, NormalizeName(name)); m != nil {
		return m, nil
	}
	return nil, fmt.Errorf("%s has no member %q", t.FleetFile(), name)
}

// Renew gives a witness a new certificate for the key that it has.
func (t *Tree) Renew(m *v1alpha1.Member) error {
	if !m.Witness {
		return fmt.Errorf("%s is a cluster, and cert-manager renews its certificate", m.Name)
	}
	if t.KeyPath(*m) == "" {
		return fmt.Errorf("the key of %s's CA is not in %s; if it is lost, run kubectl baton rotate-ca %[1]s", m.Name, t.Keys)
	}
	t.renewing = string(m.Name)
	return nil
}

// AddCA pins another CA beside the member's present one: the CA supplied, or else a new
// one. While a rotation is under way, asking for a new CA again changes nothing.
func (t *Tree) AddCA(m *v1alpha1.Member, supplied string) error {
	pinned, err := identity.ParseCABundle(m.CABundle)
	if err != nil {
		return fmt.Errorf("%s: %w", m.Name, err)
	}
	if supplied == "" && t.HasIssuer(*m) {
		return fmt.Errorf("%s has an issuer of yours, so give its new CA with --ca-file", m.Name)
	}
	if supplied == "" && t.KeyPath(*m) != "" && len(pinned) > 1 {
		return nil
	}
	cas, err := t.newCAs(string(m.Name), supplied)
	if err != nil {
		return err
	}
	if cas = slices.DeleteFunc(cas, func(ca *x509.Certificate) bool { return slices.ContainsFunc(pinned, ca.Equal) }); len(cas) > 0 {
		m.CABundle = certsPEM(append(pinned, cas...)...)
	}
	return nil
}

// DropOldCAs unpins all but the member's newest CA. That would cut off a member
// which has not moved to that CA, so the caller must show the certificate in use as proof.
func (t *Tree) DropOldCAs(m *v1alpha1.Member, inUse []byte) error {
	pinned, err := identity.ParseCABundle(m.CABundle)
	if err != nil {
		return fmt.Errorf("%s: %w", m.Name, err)
	}
	chain, err := parseChain(inUse)
	if err != nil {
		return err
	}
	if name, _ := identity.Name(chain[0]); name != string(m.Name) {
		return fmt.Errorf("that certificate names %q, not %s", chain[0].DNSNames, m.Name)
	}
	newest := pinned[len(pinned)-1:]
	if err := identity.Verify(chain, newest); err != nil {
		return fmt.Errorf("%s does not use its new CA yet, so the old one stays: %w", m.Name, err)
	}
	if len(pinned) > 1 {
		m.CABundle = certsPEM(newest...)
	}
	return nil
}

// ShareCA reports whether two Fleets' entries for a member pin a common CA. Names alone do not
// identify a member, as a staging fleet may use the same names as production.
func ShareCA(a, b *v1alpha1.Member) bool {
	ours, _ := identity.ParseCABundle(a.CABundle) // A bundle that cannot be read matches nothing.
	theirs, _ := identity.ParseCABundle(b.CABundle)
	return slices.ContainsFunc(ours, func(ca *x509.Certificate) bool { return slices.ContainsFunc(theirs, ca.Equal) })
}

// parseChain reads PEM, or base64 of PEM as a Secret holds it.
func parseChain(text []byte) ([]*x509.Certificate, error) {
	if decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(string(text))); err == nil {
		text = decoded
	}
	chain, err := certutil.ParseCertsPEM(text)
	if err != nil {
		return nil, errors.New("that is not a certificate; give the member's tls.crt, as PEM or as base64 of PEM")
	}
	return chain, nil
}
