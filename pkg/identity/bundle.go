// Package identity loads and verifies the certificates that identify members.
//
// A member's certificate has the member's name as its only DNS name, and is signed by one of the
// CAs that the Fleet pins for that member. [ParseCABundle] reads those CAs, [Load] reads a member's
// own key pair, and [Verify] checks a chain against one member's CAs and no others.
//
// It imports only the standard library, so that whatever validates a Fleet can use it.
package identity

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const (
	maxBundle = 64 << 10
	bom       = "\ufeff"
	pemBegin  = "-----BEGIN"
)

// pemBlock is used instead of encoding/pem, which silently skips a block that is indented, folded or damaged.
// Here the first two must work, and the last must be an error.
var pemBlock = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]+)-----([^-]*)-----END ([A-Z0-9 ]+)-----`)

// ParseCABundle reads one or more CA certificates from PEM, or from base64 of PEM.
// Line endings, byte order marks, white space and text between blocks make no difference.
func ParseCABundle(bundle string) ([]*x509.Certificate, error) {
	if len(bundle) > maxBundle {
		return nil, fmt.Errorf("the CA bundle has %d bytes, and the limit is %d", len(bundle), maxBundle)
	}
	if !strings.Contains(bundle, pemBegin) {
		decoded, err := decodeBase64(bundle)
		if err == nil && len(decoded) == 0 {
			return nil, errors.New("the CA bundle is empty")
		}
		if bundle = string(decoded); err != nil || !strings.Contains(bundle, pemBegin) {
			return nil, errors.New("the CA bundle is neither PEM nor base64 of PEM")
		}
	}
	if strings.Contains(bundle, "PRIVATE KEY") {
		return nil, errors.New("the CA bundle holds a private key: list only certificates, and replace that key")
	}
	blocks := pemBlock.FindAllStringSubmatch(bundle, -1)
	if len(blocks) != strings.Count(bundle, pemBegin) || len(blocks) != strings.Count(bundle, "-----END") {
		return nil, errors.New("the CA bundle has a PEM block that is cut short or damaged")
	}
	cas := make([]*x509.Certificate, len(blocks))
	for i, b := range blocks {
		var err error
		if cas[i], err = parseCA(b[1], b[2]); err != nil {
			return nil, fmt.Errorf("block %d of the CA bundle: %w", i+1, err)
		}
	}
	return cas, nil
}

func parseCA(kind, body string) (*x509.Certificate, error) {
	if kind != "CERTIFICATE" {
		return nil, fmt.Errorf("it is a %s, not a CERTIFICATE", kind)
	}
	der, err := decodeBase64(body)
	if err != nil {
		return nil, err
	}
	ca, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	if !ca.IsCA {
		return nil, fmt.Errorf("%q is not a CA: list the certificate that signed it (ca.crt, not tls.crt)", ca.Subject)
	}
	return ca, nil
}

func decodeBase64(s string) ([]byte, error) {
	s = strings.Join(strings.Fields(strings.ReplaceAll(s, bom, "")), "")
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(s, "="))
}
