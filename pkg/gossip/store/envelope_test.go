package store

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func golden(t testing.TB, name string) []byte {
	t.Helper()
	raw, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

// These files represent stores that released versions wrote, and must never be regenerated.
func TestStoresOfFormat1AlwaysOpen(t *testing.T) {
	id, claim := token([]byte("0123456789abcdef")), token([]byte("fedcba9876543210"))
	for name, want := range map[string]envelope{
		"format1-new.bin":   {id, claim, 1, []byte{}},
		"format1-votes.bin": {id, claim, 258, []byte("payments/0: term 7, eu\n\x00\xff")},
	} {
		if got, err := decode(golden(t, name)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v; want %+v", name, got, err, want)
		}
	}
}

func TestEveryTruncationAndEveryFlippedBitIsRefused(t *testing.T) {
	raw := golden(t, "format1-votes.bin")
	for i := range raw {
		if _, err := decodeNamed("it", raw[:i]); !errors.Is(err, ErrCorrupt) {
			t.Errorf("cut to %d bytes: %v", i, err)
		}
		for bit := range 8 {
			flipped := slices.Clone(raw)
			flipped[i] ^= 1 << bit
			if _, err := decodeNamed("it", flipped); !errors.Is(err, ErrCorrupt) {
				t.Errorf("bit %d of byte %d flipped: %v", bit, i, err)
			}
		}
	}
}

func TestARefusalNamesItsCauseAndRemedy(t *testing.T) {
	bomb := bytes.NewBuffer(make([]byte, headerSize))
	zip := gzip.NewWriter(bomb)
	if _, err := zip.Write(make([]byte, MaxData+1)); errors.Join(err, zip.Close()) != nil {
		t.Fatal(err)
	}
	raw := golden(t, "format1-votes.bin")
	for want, raw := range map[string][]byte{
		"is empty; delete it":                                        nil,
		"does not begin as a Baton store does; delete it":            []byte("{}\n"),
		"is truncated; delete it":                                    raw[:30],
		"truncated or altered; delete it":                            raw[:len(raw)-1],
		"format 2, and this release reads format 1; run the release": []byte("baton-store 2\n"),
		"does not decompress":                                        frame(make([]byte, headerSize+20)),
		"expands past the limit":                                     frame(bomb.Bytes()),
		"is over the limit":                                          frame(make([]byte, MaxStored)),
	} {
		if _, err := decodeNamed("state file x", raw); !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "state file x") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Naming the files saves building all of client-go for the fuzzer:
//
//	go test -fuzz Decode store.go envelope.go envelope_test.go
func FuzzDecode(f *testing.F) {
	for _, name := range []string{"format1-new.bin", "format1-votes.bin"} {
		raw := golden(f, name)
		body, _ := unframe(raw)
		f.Add(raw)
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		// A fuzzer cannot guess a checksum, so it is also given one.
		for _, raw := range [][]byte{input, frame(input)} {
			first, err := decode(raw)
			if err != nil {
				continue
			}
			if raw, err = first.encode(); err != nil {
				t.Fatal(err)
			}
			if second, err := decode(raw); err != nil || !reflect.DeepEqual(first, second) {
				t.Fatalf("%+v came back as %+v, %v", first, second, err)
			}
		}
	})
}
