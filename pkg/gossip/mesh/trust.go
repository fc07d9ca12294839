package mesh

import (
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/baton-k8s/baton/pkg/identity"
)

// A trustStore holds what is needed to authenticate a connection. It is replaced whole, never changed.
type trustStore struct {
	own      *identity.Identity
	previous *identity.Identity             // the identity before the last reload, or nil
	cas      map[string][]*x509.Certificate // by member
	// verified has the last chain of each member that cas verified. Every open connection is checked again twice
	// a minute, and in a large idle fleet checking the signatures would be most of the work.
	verified *sync.Map
}

func (t *trustStore) verify(member string, chain, cas []*x509.Certificate) error {
	now := time.Now()
	invalid := func(cert *x509.Certificate) bool { return now.Before(cert.NotBefore) || now.After(cert.NotAfter) }
	cached, _ := t.verified.Load(member)
	known, _ := cached.([]*x509.Certificate)
	if slices.EqualFunc(known, chain, (*x509.Certificate).Equal) && !slices.ContainsFunc(slices.Concat(chain, cas), invalid) {
		return nil
	}
	err := identity.Verify(chain, cas)
	if err == nil {
		t.verified.Store(member, chain)
	}
	return err
}

// authenticate returns the member that a chain belongs to. TLS must already have shown that the other end has
// the chain's key.
func (t *trustStore) authenticate(chain []*x509.Certificate) (string, *refusal) {
	if len(chain) == 0 {
		return "", &refusal{reasonNoCertificate, errors.New("it has no certificate")}
	}
	name, err := identity.Name(chain[0])
	if err != nil {
		return "", &refusal{reasonBadCertificate, err}
	}
	cas := t.cas[name]
	// Replicas recognise each other by their shared key, so that they need no fleet. They reload the key at
	// different times, so the previous key is accepted too while no CA is known that could verify it.
	if name == t.own.Name && (t.own.SharesKey(chain[0]) || cas == nil && t.previous != nil && t.previous.SharesKey(chain[0])) {
		return name, nil
	}
	if cas == nil {
		return "", &refusal{reasonUnknownMember, fmt.Errorf("its certificate names %.64q, which is not in the fleet", name)}
	}
	if err := t.verify(name, chain, cas); err != nil {
		reason := reasonBadCertificate
		if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
			reason = reasonWrongCA
		}
		return "", &refusal{reason, fmt.Errorf("its certificate names %q, but that member's caBundle does not verify it: %w", name, err)}
	}
	return name, nil
}

// checkOwn returns an error if peers with the same fleet would refuse this member's certificate.
func (t *trustStore) checkOwn() error {
	cas := t.cas[t.own.Name]
	if cas == nil {
		return fmt.Errorf("this member's certificate names %q, and the fleet has no valid entry for it", t.own.Name)
	}
	if err := identity.Verify(t.own.Chain, cas); err != nil {
		return fmt.Errorf("member %q: its caBundle does not verify this member's own certificate: %w", t.own.Name, err)
	}
	return nil
}

// reloadIdentity switches to the key pair on disk, if it is new and valid.
func (m *Mesh) reloadIdentity() {
	own, err := identity.Load(m.cfg.IdentityDir)
	if err == nil && own.Name != m.name {
		err = fmt.Errorf("the new certificate names %q, but this member is %q", own.Name, m.name)
	}
	if err != nil {
		m.logRarely("identity", slog.LevelWarn, "keeping the mesh certificate that is in use", "error", err)
		return
	}
	if slices.EqualFunc(own.Chain, m.trustStore.Load().own.Chain, (*x509.Certificate).Equal) {
		return
	}
	m.mu.Lock()
	t := *m.trustStore.Load()
	t.own, t.previous = own, t.own
	m.trustStore.Store(&t)
	m.mu.Unlock()

	m.log.Info("loaded a new mesh certificate", "expires", own.Chain[0].NotAfter)
	if err := t.checkOwn(); err != nil && t.cas != nil {
		m.log.Warn("peers will refuse the new mesh certificate", "error", err)
	}
}

// outdated reports whether a connection on which this replica presented id should be replaced, so that no
// call is cut off when the old certificate expires or its CA is removed. The connection is kept while peers
// would refuse the new certificate.
func (m *Mesh) outdated(id *identity.Identity) bool {
	t := m.trustStore.Load()
	return id != t.own && t.checkOwn() == nil
}

// closeUntrusted closes the connections whose certificate has expired or lost its member or CA.
func (m *Mesh) closeUntrusted() {
	untrusted := func(chain []*x509.Certificate) bool {
		_, refused := m.trustStore.Load().authenticate(chain)
		return refused != nil
	}
	for _, in := range m.accepted() {
		if auth := in.authResult.Load(); auth != nil && untrusted(auth.chain) {
			_ = in.socket.Close()
		}
	}
	for _, r := range m.routes() {
		r.primary.closeIf(untrusted)
		r.bulk.closeIf(untrusted)
	}
}

// CertificateExpiry returns when the certificate that is in use expires.
func (m *Mesh) CertificateExpiry() time.Time { return m.trustStore.Load().own.Chain[0].NotAfter }
