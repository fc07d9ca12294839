// Package wire defines the UDP datagrams that a guard and the gossip process exchange.
// A guard sends a question with a nonce, and accepts only a signed answer to that question.
package wire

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
	"slices"
	"strings"
	"time"

	"github.com/baton-k8s/baton/pkg/contract"
)

// Version is that of the format. A guard lives as long as its pod, so later releases must go on answering it.
const Version = 1

// Port is the UDP port at which Baton's pods answer guards.
const Port = 7948

// DatagramSize is that of every question, and bounds every answer. A forged
// sender address therefore amplifies nothing.
const DatagramSize = 1024

// These limits keep an answer within DatagramSize.
const (
	MaxReason   = 200
	MaxReplicas = 4
)

// maxBody leaves room for the longest P-256 signature, and for the byte that holds its length.
const maxBody = DatagramSize - 72 - 1

// RehearsalGroup is what the guard of a rehearsal pod asks about. It may always run.
const RehearsalGroup = "~canary"

// ErrBadSignature means that an answer was forged, or that the key has changed.
var ErrBadSignature = errors.New("an answer was not signed with this cluster's key")

// A Question asks how long the pods of a group may run.
type Question struct {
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

// Encode pads the question to DatagramSize.
func (q Question) Encode() []byte {
	data, _ := json.Marshal(q) // Strings and numbers always encode.
	return append(data, bytes.Repeat([]byte{' '}, max(DatagramSize-len(data), 0))...)
}

// DecodeQuestion reports false for a datagram of another size or version.
func DecodeQuestion(data []byte) (q Question, ok bool) {
	ok = len(data) == DatagramSize && json.Unmarshal(data, &q) == nil && q.Version == Version
	return q, ok
}

// digest covers the question too, so that an answer fits no other.
func digest(asked, body []byte) []byte {
	sum := sha256.Sum256(slices.Concat(asked, body))
	return sum[:]
}

// Sign returns the signature's length, the signature, and the answer as JSON. It shortens a reason
// that JSON's escapes have made too long, as a guard that gets no answer stops its pod.
func Sign(key *ecdsa.PrivateKey, asked []byte, a Answer) ([]byte, error) {
	body, _ := json.Marshal(a) // Strings and numbers always encode.
	for len(body) > maxBody && a.Reason != "" {
		a.Reason = strings.ToValidUTF8(a.Reason[:len(a.Reason)/2], "")
		body, _ = json.Marshal(a)
	}
	signature, err := ecdsa.SignASN1(rand.Reader, key, digest(asked, body))
	if err != nil {
		return nil, err
	}
	data := append(append([]byte{byte(len(signature))}, signature...), body...)
	if len(data) > DatagramSize {
		return nil, fmt.Errorf("the answer is over the limit of %d bytes", DatagramSize)
	}
	return data, nil
}

// Verify returns the answer in data, if it was signed with key for the question that was asked.
func Verify(key *ecdsa.PublicKey, asked, data []byte) (a Answer, err error) {
	if len(data) == 0 || int(data[0]) >= len(data) {
		return a, ErrBadSignature
	}
	signature, body := data[1:1+int(data[0])], data[1+int(data[0]):]
	if !ecdsa.VerifyASN1(key, digest(asked, body), signature) {
		return a, ErrBadSignature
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
