package install

import (
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"path/filepath"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestIntermediatesMayShareARootThatNobodyPins(t *testing.T) {
	root := newAuthority("company")
	intermediate := func(name string) string {
		key := newKey()
		template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true}
		der, err := x509.CreateCertificate(rand.Reader, template, root.cert, key.Public(), root.key)
		check(t, err)
		return certsPEM(&x509.Certificate{Raw: der})
	}
	for euBundle, allowed := range map[string]bool{intermediate("eu"): true, intermediate("eu") + certsPEM(root.cert): false} {
		tree, err := Open(filepath.Join(t.TempDir(), "baton"), "")
		check(t, err)
		check(t, tree.Set(Change{Name: "eu", Address: "a", Issuer: "Issuer/mine", CABundle: euBundle}))
		check(t, tree.Set(Change{Name: "us", Address: "b", Issuer: "Issuer/mine", CABundle: intermediate("us")}))
		if err := tree.validate(); (err == nil) != allowed {
			t.Errorf("allowed should be %t: %v", allowed, err)
		}
	}
}

func TestEachFormOfImageIsKept(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("0", 64)
	for _, image := range []string{"baton:dev", "registry.example.com:5000/a/baton:1.0", "baton" + digest, "registry.example.com/baton:v1" + digest} {
		text, err := Shared(image)
		check(t, err)
		if strings.Count(text, "image: "+image+"\n") != 2 {
			t.Errorf("want two containers with the image %s", image)
		}
	}
}
