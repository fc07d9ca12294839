package member

import (
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/baton-k8s/baton/pkg/core/seat"
)

// The values are drawn by reflection, so a field that the walk misses fails this.
func keepsEveryField[T Call](t *testing.T, fill func(*rapid.T, *T)) {
	rapid.Check(t, func(t *rapid.T) {
		sent := rapid.Make[T]().Draw(t, "call")
		fill(t, &sent)
		data, err := EncodeCall(sent, true)
		if err != nil {
			t.Fatal(err)
		}
		var got T
		c := coder{data: data[1:]}
		if walk(&c, &got); c.broken || len(c.data) > 0 || !reflect.DeepEqual(got, sent) {
			t.Fatalf("it was read as %+v", got)
		}
	})
}

func TestTheCompactFormatKeepsEveryField(t *testing.T) {
	keepsEveryField(t, func(t *rapid.T, r *seat.Request) { r.Ops = append(r.Ops, rapid.Make[seat.Op]().Draw(t, "op")) })
	keepsEveryField(t, func(t *rapid.T, r *seat.Reply) {
		r.Answers = append(r.Answers, rapid.Make[seat.Answer]().Draw(t, "answer"))
	})
}

var renewal = seat.Request{From: usBase.Holder, Ops: []seat.Op{{Seat: seat.Seat{Group: "mail", Index: 1}, Kind: seat.Renew, Base: usBase, Hold: time.Second}}}

// These bytes must never change while their version stays.
const compactRenewal = "\x02\x00\x0fus/111111111111\x00\x00\x00\x00\x02\x01\x00\x04mail\x01\x00\x05renew\x00\x00" +
	"\x09\x01\x00\x1feu/0a1b2c3d4e5f,us/111111111111\x08\x02\x80\x94\xeb\xdc\x03"

func TestACompactCallIsReadOnlyWhole(t *testing.T) {
	if got, compact, err := DecodeCall[seat.Request]([]byte(compactRenewal)); err != nil || !compact || !reflect.DeepEqual(got, renewal) {
		t.Errorf("got %+v, %t, %v", got, compact, err)
	}
	for size := range len(compactRenewal) {
		if _, _, err := DecodeCall[seat.Request]([]byte(compactRenewal[:size])); err == nil {
			t.Errorf("its first %d bytes were taken", size)
		}
	}
	forged := renewal
	forged.From = "eu/0a1b2c3d4e5f"
	data, _ := EncodeCall(forged, true)
	if _, _, err := DecodeCall[seat.Request](data); err == nil {
		t.Error("a renewal of another member's term was taken")
	}
}

func TestAMemberThatReadsOnlyFormat1IsUnderstoodAndNeverSentAnother(t *testing.T) {
	first, _ := EncodeCall(renewal, false)
	if got := decoded[seat.Request](t, first); !reflect.DeepEqual(got, renewal) {
		t.Errorf("a reader of format 1 got %+v", got)
	}
	if _, compact, err := DecodeCall[seat.Request](first); err != nil || !compact {
		t.Errorf("this release's first call does not offer the compact format: %v", err)
	}
	if got, compact, err := DecodeCall[seat.Request](encoded(t, renewal)); err != nil || compact || !reflect.DeepEqual(got, renewal) {
		t.Errorf("a call in format 1 gave %+v, %t, %v", got, compact, err)
	}
}

func FuzzCompactCall(f *testing.F) {
	f.Add([]byte(compactRenewal))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _, _ = DecodeCall[seat.Reply](data)
		if request, _, err := DecodeCall[seat.Request](data); err == nil {
			r := speaking(t)
			_ = r.Handle(r.now, request.From.Name(), request, 1<<40)
			r.exercise()
		}
	})
}
