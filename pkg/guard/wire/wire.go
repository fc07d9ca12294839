package guard

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
)

// A guard lives as long as its pod, so later releases must go on answering this version.
const wireVersion = 1

// datagramSize is that of every question, and bounds every answer. A forged
// sender address therefore amplifies nothing.
const datagramSize = 1024

const (
	maxReason   = 200
	maxReplicas = 4
)

// CanaryGroup is what a canary's guard asks about. It may always run.
const CanaryGroup = "~canary"

var errForged = errors.New("an answer was not signed with this cluster's key")

type question struct {
	Version int    `json:"version"`
	Nonce   string `json:"nonce"`
	Group   string `json:"group"`
}

// Answer is a Permit, with its times counted from when the question arrived.
type Answer struct {
	Run    time.Duration  `json:"run,omitempty"`
	Stop   time.Duration  `json:"stop,omitempty"`
	TTL    time.Duration  `json:"ttl,omitempty"`
	Pinned bool           `json:"pinned,omitempty"`
	Claim  contract.Claim `json:"claim,omitzero"`
	Reason string         `json:"reason,omitempty"`

	Cluster string `json:"cluster"`
	// Replicas are the addresses behind the Service, for when that is gone or stale.
	Replicas []string `json:"replicas,omitempty"`
}

func (q question) encode() []byte {
	data, _ := json.Marshal(q) // Strings and numbers always encode.
	return append(data, bytes.Repeat([]byte{' '}, max(datagramSize-len(data), 0))...)
}

func decodeQuestion(data []byte) (q question, ok bool) {
	ok = len(data) == datagramSize && json.Unmarshal(data, &q) == nil && q.Version == wireVersion
	return q, ok
}

// digest covers the question too, so that an answer fits no other.
func digest(asked, body []byte) []byte {
	h := sha256.New()
	h.Write(asked)
	h.Write(body)
	return h.Sum(nil)
}

// seal returns the signature's length, the signature, and the answer as JSON.
func seal(key *ecdsa.PrivateKey, asked []byte, a Answer) ([]byte, error) {
	body, err := json.Marshal(a)
	if err != nil {
		return nil, err
	}
	signature, err := ecdsa.SignASN1(rand.Reader, key, digest(asked, body))
	if err != nil {
		return nil, err
	}
	data := append(append([]byte{byte(len(signature))}, signature...), body...)
	if len(data) > datagramSize {
		return nil, fmt.Errorf("the answer is over the limit of %d bytes", datagramSize)
	}
	return data, nil
}

func open(key *ecdsa.PublicKey, asked, data []byte) (a Answer, err error) {
	if len(data) == 0 || int(data[0]) >= len(data) {
		return a, errForged
	}
	signature, body := data[1:1+int(data[0])], data[1+int(data[0]):]
	if !ecdsa.VerifyASN1(key, digest(asked, body), signature) {
		return a, errForged
	}
	return a, json.Unmarshal(body, &a)
}

// FormatKey returns the text by which a guard is given a key.
func FormatKey(key *ecdsa.PublicKey) (string, error) {
	if key.Curve != elliptic.P256() {
		return "", errors.New("the guard's key must be ECDSA with size 256")
	}
	point, err := key.Bytes()
	return base64.RawURLEncoding.EncodeToString(point), err
}

// ParseKey undoes FormatKey.
func ParseKey(text string) (*ecdsa.PublicKey, error) {
	point, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return nil, err
	}
	return ecdsa.ParseUncompressedPublicKey(elliptic.P256(), point)
}
