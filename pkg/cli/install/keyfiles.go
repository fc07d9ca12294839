package install

import (
	"crypto/x509"
	"path/filepath"
	"slices"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/identity"
)

// signer returns the newest CA that the Fleet pins for the member, if the folder of keys has its key.
func (t *Tree) signer(m v1alpha1.Member) (authority, bool) {
	pinned, _ := identity.ParseCABundle(m.CABundle) // validate reports the error.
	for _, ca := range t.cas[string(m.Name)] {
		if len(pinned) > 0 && ca.cert.Equal(pinned[len(pinned)-1]) {
			return ca, true
		}
	}
	return authority{}, false
}

// KeyPath returns the path of a cluster's Secret, or of a witness's identity folder.
// It is empty if the folder of keys lacks the key of the member's CA.
func (t *Tree) KeyPath(m v1alpha1.Member) string {
	if _, ok := t.signer(m); !ok {
		return ""
	}
	if m.Witness {
		return filepath.Join(t.Keys, string(m.Name), "identity")
	}
	return filepath.Join(t.Keys, string(m.Name), "secret.yaml")
}

func (t *Tree) keyFiles(m v1alpha1.Member) ([]file, error) {
	ca, ok := t.signer(m)
	if !ok {
		return nil, nil
	}
	files := []file{{filepath.Join(t.Keys, string(m.Name), ca.fileName()), append([]byte(certsPEM(ca.cert)), keyPEM(ca.key)...), private}}
	if m.Witness {
		pair, err := t.witnessIdentity(m, ca)
		return slices.Concat(files, pair), err
	}
	return append(files, file{t.KeyPath(m), ca.secret(), private}), nil
}

// witnessIdentity returns no files if the witness's certificate is valid and no renewal was asked for.
// A renewal keeps the key, so that only one file changes on the host.
func (t *Tree) witnessIdentity(m v1alpha1.Member, ca authority) ([]file, error) {
	name, dir := string(m.Name), t.KeyPath(m)
	if own, err := identity.Load(dir); err == nil && own.Name == name && own.Chain[0].CheckSignatureFrom(ca.cert) == nil {
		if t.renewing != name && identity.Verify(own.Chain, []*x509.Certificate{ca.cert}) == nil {
			return nil, nil
		}
		cert, err := ca.issue(name, own.Chain[0].PublicKey)
		return []file{{filepath.Join(dir, "tls.crt"), cert, private}}, err
	}
	key := newKey()
	cert, err := ca.issue(name, key.Public())
	return []file{{filepath.Join(dir, "tls.key"), keyPEM(key), private}, {filepath.Join(dir, "tls.crt"), cert, private}}, err
}
