package server

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
	"github.com/baton-k8s/baton/pkg/contract"
	"github.com/baton-k8s/baton/pkg/guard"
	"github.com/baton-k8s/baton/pkg/guard/wire"
	"github.com/baton-k8s/baton/test/allocation"
)

// FuzzGuard gives the same bytes to the server as a question, and to a guard as a forged answer and as a signed one.
func FuzzGuard(f *testing.F) {
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), bytes.Repeat([]byte{1}, 32))
	if err != nil {
		f.Fatal(err)
	}
	asked := wire.Question{Version: wire.Version, Nonce: "n", Group: "payments"}.Encode()
	genuine, err := wire.Sign(key, asked, wire.Answer{Cluster: "eu", Reason: "the group is active in us"})
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{
		"", "\xff", string(genuine), strings.Repeat("\x00", 80) + "\x01",
		`{"version":1,"nonce":"n","group":"payments"}`, `{"version":1,"group":"~canary"}`, `{"version":1,"group":"absent"}`, `{"version":2}`,
		`{"run":9000000000,"stop":39000000000,"ttl":10000000000,"cluster":"eu","replicas":["10.0.0.2:7948"]}`,
		`{"pinned":true,"claim":{"holder":"eu/0a1b2c3d4e5f","seat":1,"term":7}}`, `{"run":9223372036854775807,"stop":-1}`,
	} {
		f.Add([]byte(seed), "the group is active in us")
	}
	f.Add(asked, strings.Repeat("<", wire.MaxReason)) // JSON writes each of these as six bytes.
	f.Fuzz(func(t *testing.T, data []byte, reason string) {
		data = data[:min(len(data), wire.DatagramSize+1)] // Neither side reads more of a datagram.
		allocation.AtMost(t, 1<<20, func() {
			checkQuestion(t, key, data, reason)
			checkForgery(t, &key.PublicKey, asked, genuine, data)
			checkSignedAnswer(t, key, asked, data)
		})
	})
}

// checkQuestion requires that every question that decodes gets an answer, which is no larger and fits no other question.
func checkQuestion(t *testing.T, key *ecdsa.PrivateKey, data []byte, reason string) {
	if _, ok := wire.DecodeQuestion(data); ok && len(data) != wire.DatagramSize {
		t.Fatalf("a question of %d bytes was taken", len(data))
	}
	asked := slices.Concat(data, bytes.Repeat([]byte{' '}, max(wire.DatagramSize-len(data), 0)))
	q, ok := wire.DecodeQuestion(asked)
	if !ok {
		return
	}
	if encoded := q.Encode(); len(encoded) == wire.DatagramSize {
		if again, ok := wire.DecodeQuestion(encoded); !ok || again != q {
			t.Fatalf("%+v came back as %+v", q, again)
		}
	}

	// Every field of the answer but the reason is as long as it can be.
	name, until := strings.Repeat("c", 63), clock.Now().Add(1000*time.Hour)
	s := New(name)
	s.SetReplicas(slices.Repeat([]string{"[2001:0db8:aaaa:bbbb:cccc:dddd:eeee:ffff]:65535"}, wire.MaxReplicas+1))
	s.Set([]contract.Permit{{
		Group: "payments", TTL: time.Hour, Lease: contract.Lease{RunUntil: until, StopBy: until}, Pinned: true, Reason: reason,
		Claim: contract.Claim{Holder: name + "/0a1b2c3d4e5f", Seat: 511, Term: math.MaxInt64},
	}})
	sent, _ := s.answer(q.Group)
	if runs := q.Group == "payments" || q.Group == wire.RehearsalGroup; runs != (sent.Run > 0) {
		t.Fatalf("the group %q was answered %+v", q.Group, sent)
	}
	signed, err := wire.Sign(key, asked, sent)
	if err != nil || len(signed) > len(asked) {
		t.Fatalf("the answer has %d bytes: %v", len(signed), err)
	}
	got, err := wire.Verify(&key.PublicKey, asked, signed)
	if strings.HasPrefix(sent.Reason, got.Reason) {
		got.Reason = sent.Reason
	}
	if err != nil || !reflect.DeepEqual(got, sent) {
		t.Fatalf("%+v came back as %+v: %v", sent, got, err)
	}
	q.Nonce = "another " + q.Nonce
	if _, err := wire.Verify(&key.PublicKey, q.Encode(), signed); err == nil {
		t.Fatal("the answer was taken for another question")
	}
}

// checkForgery makes answers from data without the key: by itself, under a genuine signature, and as bits to flip in a genuine answer.
func checkForgery(t *testing.T, key *ecdsa.PublicKey, asked, genuine, data []byte) {
	want, err := wire.Verify(key, asked, genuine)
	if err != nil {
		t.Fatal(err)
	}
	flipped := slices.Clone(genuine)
	for i := range min(len(data), len(flipped)) {
		flipped[i] ^= data[i]
	}
	for _, forged := range [][]byte{data, slices.Concat(genuine[:1+genuine[0]], data), flipped} {
		if got, err := wire.Verify(key, asked, forged); err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("a forged answer was taken: %+v", got)
		}
	}
}

// checkSignedAnswer signs any body, as a later release might, and requires that a guard runs no longer than the body says.
func checkSignedAnswer(t *testing.T, key *ecdsa.PrivateKey, asked, body []byte) {
	digest := sha256.Sum256(slices.Concat(asked, body))
	signature, err := ecdsa.SignASN1(nil, key, digest[:])
	if err != nil {
		t.Fatal(err)
	}
	a, err := wire.Verify(&key.PublicKey, asked, slices.Concat([]byte{byte(len(signature))}, signature, body))
	if err != nil {
		return
	}
	const now = clock.Time(time.Hour)
	var state guard.State
	state.ApplyAnswer(now, a)
	if state.Step(now, time.Minute).Open && !a.Pinned && (a.Run <= 0 || state.Lease.RunUntil.Sub(now) > a.Run) {
		t.Fatalf("the answer %+v gave the lease %+v", a, state.Lease)
	}
}
