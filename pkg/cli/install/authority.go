package install

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"
)

const (
	// CASecret names the Secret that holds a cluster's CA, and the Issuer that signs with it.
	CASecret = "baton-identity-ca"

	caYears      = 20
	witnessYears = 10
	// backdate allows for members whose clocks are behind this machine's.
	backdate = 24 * time.Hour
)

// authority is a member's CA, with its key.
type authority struct {
	cert *x509.Certificate
	key  crypto.PrivateKey
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func newAuthority(member string) authority {
	key := newKey()
	now := time.Now()
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Baton member CA"}, CommonName: member},
		NotBefore: now.Add(-backdate), NotAfter: now.AddDate(caYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	return authority{must(x509.ParseCertificate(der)), key}
}

// readAuthorities returns the CAs in a member's folder of keys, the oldest first.
func readAuthorities(dir string) ([]authority, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var cas []authority
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "ca-") || !strings.HasSuffix(entry.Name(), ".pem") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		text = []byte(strings.TrimPrefix(string(text), "\ufeff"))
		pair, err := tls.X509KeyPair(text, text)
		if err != nil {
			return nil, fmt.Errorf("%s is damaged; restore it, or move it away: %w", path, err)
		}
		cas = append(cas, authority{pair.Leaf, pair.PrivateKey})
	}
	slices.SortFunc(cas, func(a, b authority) int { return a.cert.NotBefore.Compare(b.cert.NotBefore) })
	return cas, nil
}

// fileName differs for each CA, so that no CA's key can replace another's.
func (a authority) fileName() string { return "ca-" + fingerprint(a.cert.Raw) + ".pem" }

func fingerprint(data []byte) string {
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:8])
}

// secret returns the manifest of the Secret that a cluster's Issuer signs with.
func (a authority) secret() []byte {
	return must(yaml.Marshal(corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: CASecret},
		Type:       corev1.SecretTypeTLS,
		Data:       map[string][]byte{corev1.TLSCertKey: []byte(certsPEM(a.cert)), corev1.TLSPrivateKeyKey: keyPEM(a.key)},
	}))
}

// issue signs a certificate for a witness, and returns it as PEM.
func (a authority) issue(member string, key crypto.PublicKey) ([]byte, error) {
	now := time.Now()
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		DNSNames:  []string{member},
		NotBefore: now.Add(-backdate), NotAfter: slices.MinFunc([]time.Time{now.AddDate(witnessYears, 0, 0), a.cert.NotAfter}, time.Time.Compare),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, a.cert, key, a.key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}

func keyPEM(key crypto.PrivateKey) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
}

func certsPEM(certs ...*x509.Certificate) string {
	return string(must(certutil.EncodeCertificates(certs...)))
}
