package mesh

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/baton-k8s/baton/pkg/identity"
)

// trust is what decides who a connection is. It is replaced whole, never changed.
type trust struct {
	own      *identity.Identity
	previous *identity.Identity             // before the last reload, or nil
	cas      map[string][]*x509.Certificate // by member
	proved   *proofs                        // under cas
}

// proofs remembers each member's last good chain, as every open connection is checked
// again twice a minute, and in a large fleet the signatures would be most of the work at rest.
type proofs struct {
	mu     sync.Mutex
	chains map[string][]*x509.Certificate
}

func (p *proofs) verify(member string, chain, cas []*x509.Certificate) error {
	now := time.Now()
	invalid := func(c *x509.Certificate) bool { return now.Before(c.NotBefore) || now.After(c.NotAfter) }
	p.mu.Lock()
	known := slices.EqualFunc(p.chains[member], chain, (*x509.Certificate).Equal)
	p.mu.Unlock()
	if known && !slices.ContainsFunc(chain, invalid) && !slices.ContainsFunc(cas, invalid) {
		return nil
	}
	if err := identity.Verify(chain, cas); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.chains == nil {
		p.chains = map[string][]*x509.Certificate{}
	}
	p.chains[member] = chain
	return nil
}

// prove returns the member that a chain belongs to, given that TLS saw its key in use.
func (t *trust) prove(chain []*x509.Certificate) (string, *refusal) {
	if len(chain) == 0 {
		return "", &refusal{reasonNoCertificate, errors.New("it has no certificate")}
	}
	name, err := identity.Name(chain[0])
	if err != nil {
		return "", &refusal{reasonBadCertificate, err}
	}
	cas := t.cas[name]
	// Replicas know each other by their key, so that they need no fleet. They reload it at
	// different times, and with no CA to vouch for the one before, it has to count too.
	if name == t.own.Name && (t.own.SharesKey(chain[0]) || cas == nil && t.previous != nil && t.previous.SharesKey(chain[0])) {
		return name, nil
	}
	if cas == nil {
		return "", &refusal{reasonUnknownMember, fmt.Errorf("its certificate names %.64q, which is not in the fleet", name)}
	}
	if err := t.proved.verify(name, chain, cas); err != nil {
		reason := reasonBadCertificate
		if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
			reason = reasonWrongCA
		}
		return "", &refusal{reason, fmt.Errorf("its certificate names %q, but that member's caBundle does not verify it: %w", name, err)}
	}
	return name, nil
}

// checkOwn says why peers with the same fleet would refuse this member.
func (t *trust) checkOwn() error {
	cas := t.cas[t.own.Name]
	if cas == nil {
		return fmt.Errorf("this member's certificate names %q, and the fleet has no valid entry for it", t.own.Name)
	}
	if err := identity.Verify(t.own.Chain, cas); err != nil {
		return fmt.Errorf("member %q: its caBundle does not verify this member's own certificate: %w", t.own.Name, err)
	}
	return nil
}

// reloadIdentity takes up a new key pair.
func (m *Mesh) reloadIdentity() {
	own, err := identity.Load(m.cfg.IdentityDir)
	if err == nil && own.Name != m.name {
		err = fmt.Errorf("the new certificate names %q, but this member is %q", own.Name, m.name)
	}
	if err != nil {
		m.metrics.warn("identity", "keeping the mesh certificate that is in use", "error", err)
		return
	}
	if slices.EqualFunc(own.Chain, m.trust.Load().own.Chain, (*x509.Certificate).Equal) {
		return
	}
	m.mu.Lock()
	t := *m.trust.Load()
	t.own, t.previous = own, t.own
	m.trust.Store(&t)
	m.mu.Unlock()

	m.log.Info("loaded a new mesh certificate", "expires", own.Chain[0].NotAfter)
	if err := t.checkOwn(); err != nil && t.cas != nil {
		m.log.Warn("peers will refuse the new mesh certificate", "error", err)
	}
}

// outdated reports whether a connection that this replica made or accepted as id should give way
// to a new one, so that no call is cut off when the old certificate expires or its CA is removed.
// It should not while peers would refuse the new certificate.
func (m *Mesh) outdated(id *identity.Identity) bool {
	t := m.trust.Load()
	return id != t.own && t.checkOwn() == nil
}

// closeUntrusted closes the connections whose certificate has expired or lost its member or CA.
func (m *Mesh) closeUntrusted() {
	untrusted := func(chain []*x509.Certificate) bool {
		_, refused := m.trust.Load().prove(chain)
		return refused != nil
	}
	for _, in := range m.accepted() {
		if p := in.proof.Load(); p != nil && untrusted(p.chain) {
			in.close()
		}
	}
	for _, r := range m.routes() {
		r.quick.closeIf(untrusted)
		r.bulk.closeIf(untrusted)
	}
}

// Expiry returns when the certificate that is in use expires.
func (m *Mesh) Expiry() time.Time { return m.trust.Load().own.Chain[0].NotAfter }
