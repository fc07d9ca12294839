package install

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
	"github.com/baton-k8s/baton/pkg/identity"
)

// Member returns the named member, which must be in the Fleet.
func (t *Tree) Member(name string) (*v1alpha1.Member, error) {
	if m := fleet.Member(t.fleet.Fleet, Normal(name)); m != nil {
		return m, nil
	}
	return nil, fmt.Errorf("%s has no member %q", t.FleetFile(), name)
}

// Renew gives a witness a new certificate for the key that it has.
func (t *Tree) Renew(m *v1alpha1.Member) error {
	if !m.Witness {
		return fmt.Errorf("%s is a cluster, and cert-manager renews its certificate", m.Name)
	}
	if _, here := t.signer(*m); !here {
		return fmt.Errorf("the key of %s's CA is not in %s; if it is lost, run kubectl baton rotate-ca %[1]s", m.Name, t.Keys)
	}
	t.renew[string(m.Name)] = true
	return nil
}

// AddCA pins another CA beside the member's own: the one brought, or else a new
// one. While a rotation is under way, asking for a new one again changes nothing.
func (t *Tree) AddCA(m *v1alpha1.Member, brought string) error {
	pinned, err := identity.ParseCABundle(m.CABundle)
	if err != nil {
		return fmt.Errorf("%s: %w", m.Name, err)
	}
	if brought == "" && t.HasIssuer(*m) {
		return fmt.Errorf("%s has an issuer of yours, so give its new CA with --ca-file", m.Name)
	}
	if _, here := t.signer(*m); brought == "" && here && len(pinned) > 1 {
		return nil
	}
	cas, err := t.newCAs(string(m.Name), brought)
	if err != nil {
		return err
	}
	if cas = slices.DeleteFunc(cas, func(ca *x509.Certificate) bool { return slices.ContainsFunc(pinned, ca.Equal) }); len(cas) > 0 {
		m.CABundle = bundle(append(pinned, cas...)...)
	}
	return nil
}

// DropOldCAs unpins all but the member's newest CA. That would cut off a member
// which has not moved to it, so it takes the certificate in use as proof.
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
		m.CABundle = bundle(newest...)
	}
	return nil
}

// parseChain reads PEM, or base64 of PEM as a Secret holds it.
func parseChain(text []byte) ([]*x509.Certificate, error) {
	if decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(string(text))); err == nil {
		text = decoded
	}
	var der []byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		der = append(der, block.Bytes...)
	}
	chain, err := x509.ParseCertificates(der)
	if err != nil || len(chain) == 0 {
		return nil, errors.New("that is not a certificate; give the member's tls.crt, as PEM or as base64 of PEM")
	}
	return chain, nil
}
