package mesh

import (
	"bytes"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
)

func TestTheBytesOfWireVersion1(t *testing.T) {
	for want, b := range map[string]batch{
		"\x00\x01":                {0, 1, map[string][]byte{}},
		"\x01\xac\x02\x01k\x03ab": {1, 300, values("k", "ab")},
		"\x01\x02\x01k\x01":       {1, 2, values("k", "")},
		"\x01\x02\x01k\x00":       {1, 2, map[string][]byte{"k": nil}},
	} {
		if got := bytes.Join(b.encode(), nil); string(got) != want {
			t.Errorf("%v is encoded as %q, want %q", b, got, want)
		}
		if got, err := decodeBatch([]byte(want)); err != nil || !reflect.DeepEqual(got, b) {
			t.Errorf("%q is decoded as %v and %v, want %v", want, got, err, b)
		}
	}
}

func TestABodyPastItsLimitIsRefusedUnread(t *testing.T) {
	if _, err := readBody(iotest.ErrReader(errors.New("it was read")), 4, 3); !errors.Is(err, ErrTooLarge) {
		t.Errorf("with a declared length, got %v", err)
	}
	if _, err := readBody(strings.NewReader("four"), -1, 3); !errors.Is(err, ErrTooLarge) {
		t.Errorf("with no declared length, got %v", err)
	}
}

func FuzzDecodeBatch(f *testing.F) {
	f.Add(bytes.Join(batch{3, 4, map[string][]byte{"a": nil, "b": {}, "": []byte("c")}}.encode(), nil))
	for _, seed := range []string{"", "\x00", "\x00\x00", "\x02\x01", "\x00\x01\x05ab", "\x00\x01\x01k", "\x00\x01\x01k\x09a",
		"\x00\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", "\x00\x01\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"} {
		if _, err := decodeBatch([]byte(seed)); err == nil {
			f.Errorf("%q was accepted", seed)
		}
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := decodeBatch(data)
		if err != nil {
			return
		}
		if again, err := decodeBatch(bytes.Join(b.encode(), nil)); err != nil || !reflect.DeepEqual(again, b) {
			t.Errorf("%v came back as %v and %v", b, again, err)
		}
	})
}

func FuzzReadSessionInfo(f *testing.F) {
	for _, seed := range [][2]string{{"", ""}, {"7", "8.9"}, {"0", "1.1"}, {"7", ""}, {"-1", "1.2.3"}, {"99999999999999999999", "0.0"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, session, received string) {
		n, err := readSessionInfo(http.Header{headerSession: {session}, headerReceived: {received}})
		if err != nil {
			return
		}
		h := http.Header{}
		n.write(h)
		if again, err := readSessionInfo(h); err != nil || again != n {
			t.Errorf("%v came back as %v and %v", n, again, err)
		}
	})
}
