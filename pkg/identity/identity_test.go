package identity_test

import (
	"crypto/x509"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/baton-k8s/baton/pkg/identity"
	"github.com/baton-k8s/baton/test/meshtest"
)

func b64(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

func windows(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") }

func TestABundleIsReadHoweverItWasSaved(t *testing.T) {
	one, two := meshtest.NewCA("one").Bundle(), meshtest.NewCA("two").Bundle()
	both := one + two
	for what, bundle := range map[string]string{
		"PEM":                   both,
		"CRLF and BOMs":         windows(one) + windows(two),
		"indented":              "  " + strings.ReplaceAll(both, "\n", " \n\t "),
		"folded by YAML":        strings.ReplaceAll(both, "\n", " "),
		"no newline in between": strings.TrimSpace(one) + two,
		"comments":              "# the old CA - until May\n" + one + "subject=two\n" + two,
		"base64":                b64(both),
		"base64, wrapped":       windows(" " + b64(both)[:76] + "\n" + b64(both)[76:] + "\n"),
		"base64 of CRLF":        b64(windows(both)),
	} {
		cas, err := identity.ParseCABundle(bundle)
		if err != nil || len(cas) != 2 || cas[0].Subject.CommonName != "one CA" || cas[1].Subject.CommonName != "two CA" {
			t.Errorf("%s: got %d CAs and %v", what, len(cas), err)
		}
	}
}

func TestABadBundleIsRefusedWithItsCause(t *testing.T) {
	ca := meshtest.NewCA("a")
	good, leaf := ca.Bundle(), ca.Issue("a")
	for _, c := range [][2]string{
		{" \r\n", "empty"},
		{"/etc/ca.crt", "neither PEM nor base64"},
		{b64("hello"), "neither PEM nor base64"},
		{good + good[:200], "cut short"},
		{good[200:] + good, "cut short"},
		{good + strings.Replace(good, "MII", "!!!", 1), "block 2"},
		{good + string(leaf.Key), "private key"},
		{string(leaf.Cert), "not a CA"},
		{strings.ReplaceAll(good, "CERTIFICATE", "CERTIFICATE REQUEST"), "not a CERTIFICATE"},
		{strings.Repeat(good, 200), "the limit is 65536"},
	} {
		if _, err := identity.ParseCABundle(c[0]); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("got %v, want an error with %q", err, c[1])
		}
	}
}

func TestLoadNeedsExactlyOneDNSNameAndToleratesWindowsFiles(t *testing.T) {
	ca, dir := meshtest.NewCA("eu"), t.TempDir()
	load := func(pair meshtest.KeyPair) (*identity.Identity, error) {
		if err := pair.Write(dir); err != nil {
			t.Fatal(err)
		}
		return identity.Load(dir)
	}
	pair := ca.Issue("EU")
	id, err := load(meshtest.KeyPair{Cert: []byte(windows(string(pair.Cert))), Key: []byte(windows(string(pair.Key)))})
	if err != nil || id.Name != "eu" {
		t.Fatalf("got %v and %v", id, err)
	}
	if identity.Verify(id.Chain, nil) == nil {
		t.Error("a chain was verified against no CA")
	}
	_, err = load(ca.Issue("eu", func(c *x509.Certificate) { c.DNSNames = nil }))
	if err == nil || !strings.Contains(err.Error(), "0 DNS names") {
		t.Errorf("with no name, got %v", err)
	}
}

func FuzzParseCABundle(f *testing.F) {
	good := meshtest.NewCA("a").Bundle()
	for _, seed := range []string{"", good, b64(good), windows(good), good[:100], "-----BEGIN CERTIFICATE----------END CERTIFICATE-----"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, bundle string) {
		cas, err := identity.ParseCABundle(bundle)
		if (err == nil) == (len(cas) == 0) {
			t.Errorf("got %d CAs and %v", len(cas), err)
		}
		for _, ca := range cas {
			if !ca.IsCA {
				t.Errorf("%s is not a CA", ca.Subject)
			}
		}
	})
}
