// Package meshtest issues members' certificates for tests and benchmarks.
package meshtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"time"
)

// CA is one member's certificate authority. Its key exists only in memory.
type CA struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// KeyPair is a certificate and its key, in PEM.
type KeyPair struct{ Cert, Key []byte }

// NewCA makes a CA that is valid for a year.
func NewCA(name string) *CA {
	key := newKey()
	t := template(name + " CA")
	t.IsCA, t.BasicConstraintsValid, t.KeyUsage = true, true, x509.KeyUsageCertSign
	der := must(x509.CreateCertificate(rand.Reader, t, t, key.Public(), key))
	return &CA{cert: must(x509.ParseCertificate(der)), key: key}
}

// Bundle returns the CA's certificate in PEM, for a member's caBundle.
func (ca *CA) Bundle() string { return string(encode("CERTIFICATE", ca.cert.Raw)) }

// Issue makes an identity for a member, with a new key. Edits change the certificate before it is
// signed; Issue panics if they make it impossible to sign.
func (ca *CA) Issue(member string, edits ...func(*x509.Certificate)) KeyPair {
	key := newKey()
	t := template(member)
	t.DNSNames = []string{member}
	t.KeyUsage = x509.KeyUsageDigitalSignature
	t.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth}
	for _, edit := range edits {
		edit(t)
	}
	return KeyPair{
		Cert: encode("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, t, ca.cert, key.Public(), ca.key))),
		Key:  encode("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key))),
	}
}

// Write saves the pair as tls.crt and tls.key in dir, which it makes if need be.
func (p KeyPair) Write(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, "tls.key"), p.Key, 0o600); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "tls.crt"), p.Cert, 0o600)
}

// TLS returns the pair as crypto/tls takes it.
func (p KeyPair) TLS() tls.Certificate { return must(tls.X509KeyPair(p.Cert, p.Key)) }

func template(name string) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(1, 0, 0)}
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
