package install

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2/maybe"
	"sigs.k8s.io/yaml"

	"github.com/baton-k8s/baton/manifests"
	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/identity"
)

const (
	generated = "# kubectl baton init writes this file anew each time. Do not edit it.\n"

	kustomization = `# This file is yours: add patches here. kubectl baton init never changes it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - baton.yaml
  - member.yaml
`
)

// Save writes the tree, and returns the paths of the files that changed.
func (t *Tree) Save() ([]string, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	if t.settings.Image == "" {
		return nil, errors.New("name Baton's image with --image, such as registry.example.com/baton:dev")
	}
	built, err := Build(t.settings.Image)
	if err != nil {
		return nil, err
	}
	var files []file
	for _, m := range t.Members() {
		folder, err := t.folder(m, built)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.Name, err)
		}
		files = append(files, folder...)
	}
	settings, err := yaml.Marshal(t.settings)
	if err != nil {
		return nil, err
	}
	return t.write(append(files, file{t.settingsFile(), append([]byte("# What kubectl baton init remembers of its flags.\n"), settings...), derived}))
}

// SaveCertificates writes only the keys and the Fleet, so that a newer plugin upgrades nothing unasked.
func (t *Tree) SaveCertificates() ([]string, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	return t.write(nil)
}

// write puts the keys before the other files and the Fleet after them, so that an
// interrupted run never pins a CA whose key is lost.
func (t *Tree) write(others []file) ([]string, error) {
	var keys []file
	for _, m := range t.Members() {
		own, err := t.keyFiles(m)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.Name, err)
		}
		keys = append(keys, own...)
	}
	if len(keys) > 0 {
		keys = slices.Insert(keys, 0, file{filepath.Join(t.Keys, ".gitignore"), []byte("*\n"), private})
	}
	fleet, err := t.fleet.marshal()
	if err != nil {
		return nil, err
	}
	var changed []string
	for _, f := range slices.Concat(keys, others, []file{{t.FleetFile(), fleet, derived}}) {
		wrote, err := f.write()
		if err != nil {
			return changed, err
		}
		if wrote {
			changed = append(changed, f.path)
		}
	}
	return changed, nil
}

// folder returns a member's files for Git.
func (t *Tree) folder(m v1alpha1.Member, built *Manifests) ([]file, error) {
	name := string(m.Name)
	in := func(file string) string { return filepath.Join(t.Dir, name, file) }
	if m.Witness {
		port, portErr := portOf(m.Address)
		config, configErr := manifests.Files.ReadFile("witness/witness.yaml")
		unit, err := manifests.Files.ReadFile("witness/baton-witness.service")
		config = bytes.Replace(config, fmt.Appendf(nil, `":%d"`, meshPort), fmt.Appendf(nil, `":%d"`, port), 1)
		return []file{{in("witness.yaml"), config, starter}, {in("baton-witness.service"), unit, starter}}, errors.Join(portErr, configErr, err)
	}
	cluster := t.settings.Clusters[name]
	service, err := cluster.service(m.Address)
	if err != nil {
		return nil, err
	}
	v := values{Member: name, Image: t.settings.Image, Service: service, Issuer: cluster.Issuer}
	shared, sharedErr := built.Shared()
	member, memberErr := built.member(v)
	helm, err := yaml.Marshal(v)
	return []file{
		{in("baton.yaml"), []byte(generated + shared), derived},
		{in("member.yaml"), []byte(generated + member), derived},
		{in("values.yaml"), []byte(generated + "# It is only for the Helm chart.\n" + string(helm)), derived},
		{in("kustomization.yaml"), []byte(kustomization), starter},
	}, errors.Join(sharedErr, memberErr, err)
}

// signer returns the member's newest pinned CA, if its key is here.
func (t *Tree) signer(m v1alpha1.Member) (authority, bool) {
	pinned, _ := identity.ParseCABundle(m.CABundle) // check reports the error.
	for _, ca := range t.cas[string(m.Name)] {
		if len(pinned) > 0 && ca.cert.Equal(pinned[len(pinned)-1]) {
			return ca, true
		}
	}
	return authority{}, false
}

// KeyPath returns the Secret that a cluster needs or the folder that a witness
// does. It is empty if the key of the member's CA is not here.
func (t *Tree) KeyPath(m v1alpha1.Member) string {
	if _, here := t.signer(m); !here {
		return ""
	}
	if m.Witness {
		return filepath.Join(t.Keys, string(m.Name), "identity")
	}
	return filepath.Join(t.Keys, string(m.Name), "secret.yaml")
}

// HasIssuer reports whether the cluster uses an issuer of the user's.
func (t *Tree) HasIssuer(m v1alpha1.Member) bool {
	return t.settings.Clusters[string(m.Name)].Issuer != nil
}

func (t *Tree) keyFiles(m v1alpha1.Member) ([]file, error) {
	ca, here := t.signer(m)
	if !here {
		return nil, nil
	}
	key, err := keyPEM(ca.key)
	if err != nil {
		return nil, err
	}
	files := []file{{filepath.Join(t.Keys, string(m.Name), ca.fileName()), append([]byte(bundle(ca.cert)), key...), private}}
	if m.Witness {
		pair, err := t.witnessPair(m, ca)
		return append(files, pair...), err
	}
	secret, err := ca.secret()
	return append(files, file{t.KeyPath(m), secret, private}), err
}

// witnessPair leaves a good pair alone. A renewal keeps the key, so that one file changes on the host.
func (t *Tree) witnessPair(m v1alpha1.Member, ca authority) ([]file, error) {
	name, dir := string(m.Name), t.KeyPath(m)
	if own, err := identity.Load(dir); err == nil && own.Name == name && own.Chain[0].CheckSignatureFrom(ca.cert) == nil {
		if !t.renew[name] && identity.Verify(own.Chain, []*x509.Certificate{ca.cert}) == nil {
			return nil, nil
		}
		cert, err := ca.issue(name, own.Chain[0].PublicKey)
		return []file{{filepath.Join(dir, "tls.crt"), cert, private}}, err
	}
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	cert, certErr := ca.issue(name, key.Public())
	text, err := keyPEM(key)
	return []file{{filepath.Join(dir, "tls.key"), text, private}, {filepath.Join(dir, "tls.crt"), cert, private}}, errors.Join(certErr, err)
}

// A class says what becomes of a file that exists already.
type class int

const (
	derived class = iota // It is replaced.
	starter              // It is the user's, and stays.
	private              // It is kept under another name. Only the owner can read either.
)

type file struct {
	path  string
	data  []byte
	class class
}

func (f file) write() (bool, error) {
	old, err := os.ReadFile(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return false, err
	case f.class == starter || bytes.Equal(old, f.data):
		return false, nil
	case f.class == private:
		if err := replace(f.path+"."+fingerprint(old)+".old", old, 0o600); err != nil {
			return false, err
		}
		// The new file takes the old one's mode.
		if err := os.Chmod(f.path, 0o600); err != nil {
			return false, err
		}
	}
	if f.class == private {
		return true, replace(f.path, f.data, 0o600)
	}
	return true, replace(f.path, f.data, 0o644)
}

func replace(path string, data []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), mode|mode>>2&0o111); err != nil { // Whoever may read may enter.
		return err
	}
	return maybe.WriteFile(path, data, mode)
}
