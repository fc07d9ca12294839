package identity

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Identity is a member's own key pair.
type Identity struct {
	Name    string
	KeyPair tls.Certificate
	Chain   []*x509.Certificate // the leaf first
}

// Load reads tls.crt and tls.key from dir.
func Load(dir string) (*Identity, error) {
	id, err := load(dir)
	if err != nil {
		return nil, fmt.Errorf("identity in %s: %w", dir, err)
	}
	return id, nil
}

func load(dir string) (*Identity, error) {
	crt, crtErr := os.ReadFile(filepath.Join(dir, "tls.crt"))
	key, keyErr := os.ReadFile(filepath.Join(dir, "tls.key"))
	if err := errors.Join(crtErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(bytes.ReplaceAll(crt, []byte(bom), nil), bytes.ReplaceAll(key, []byte(bom), nil))
	if err != nil {
		return nil, err
	}
	chain, err := x509.ParseCertificates(bytes.Join(pair.Certificate, nil))
	if err != nil {
		return nil, err
	}
	name, err := Name(chain[0])
	if err != nil {
		return nil, err
	}
	return &Identity{Name: name, KeyPair: pair, Chain: chain}, nil
}

// SharesKey reports whether cert is for this identity's key.
func (id *Identity) SharesKey(cert *x509.Certificate) bool {
	return bytes.Equal(id.Chain[0].RawSubjectPublicKeyInfo, cert.RawSubjectPublicKeyInfo)
}

// Name returns the member that a certificate claims to be, in lower case.
func Name(cert *x509.Certificate) (string, error) {
	if len(cert.DNSNames) != 1 {
		return "", fmt.Errorf("the certificate has %d DNS names, and needs exactly one: the member's name", len(cert.DNSNames))
	}
	return strings.ToLower(cert.DNSNames[0]), nil
}

// maxSkew is how far ahead of this clock a certificate's issuer may be. cert-manager does not backdate,
// so without it a member whose clock is ahead would be refused after each renewal.
const maxSkew = time.Hour

// Verify checks that chain, which starts with a leaf, is valid now or within maxSkew, leads to one of cas, and
// serves for both client and server authentication.
func Verify(chain, cas []*x509.Certificate) error {
	opts := x509.VerifyOptions{Roots: certPool(cas), Intermediates: certPool(chain[1:]), CurrentTime: time.Now()}
	for _, c := range chain {
		if c.NotBefore.After(opts.CurrentTime) && time.Until(c.NotBefore) <= maxSkew {
			opts.CurrentTime = c.NotBefore
		}
	}
	// x509 accepts a chain that has any one of the listed usages, so ask for each in turn.
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth} {
		opts.KeyUsages = []x509.ExtKeyUsage{usage}
		_, err := chain[0].Verify(opts)
		if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.IncompatibleUsage {
			return fmt.Errorf("%w: it needs both client auth and server auth", err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// certPool never returns nil, which x509 would take to mean the system's roots.
func certPool(certs []*x509.Certificate) *x509.CertPool {
	p := x509.NewCertPool()
	for _, c := range certs {
		p.AddCert(c)
	}
	return p
}
