package leader

import (
	"strings"
	"testing"
)

const recordV1 = `{"version":1,"value":{"uid":"u","holder":{"name":"a","address":"10.0.0.1:7946","podUID":"p","process":"x"},"standing":{"reach":2,"enforcing":true}}}`

func TestFormat1OfTheRecordAndTheTransferRequestDoesNotChange(t *testing.T) {
	record := Record{UID: "u", Holder: Identity{"a", "10.0.0.1:7946", "p", "x"}, Fitness: Fitness{2, true}}
	if got, err := decode[Record](recordV1); got != record || err != nil || encode(record) != recordV1 {
		t.Errorf("decoded %+v, %v; encoded %s", got, err, encode(record))
	}
	const transferV1 = `{"version":1,"value":{"counter":7,"standing":{"reach":2,"enforcing":true}}}`
	if got, err := decode[TransferRequest](transferV1); got != (TransferRequest{7, Fitness{2, true}}) || err != nil || encode(got) != transferV1 {
		t.Errorf("decoded %+v, %v; encoded %s", got, err, encode(got))
	}
}

func TestARecordThatBatonDidNotWriteAsItStandsProvesNothing(t *testing.T) {
	for _, c := range []struct{ holder, record, cause string }{
		{"a", `{"version":2,"value":[]}`, "format 2"},
		{"a", recordV1[:40], "unexpected end of JSON"},
		{"a", "", "holderIdentity"},
		{"b", recordV1, "holderIdentity"},
		{"", recordV1, "holderIdentity"},
	} {
		object := newLease(LeaseName)
		object.UID, object.Spec.HolderIdentity = "u", &c.holder
		object.Annotations = map[string]string{recordAnnotation: c.record}
		if lease, err := parseLease(object); lease.authentic() || err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("holder %q with %q: %+v, %v; want no record and %q", c.holder, c.record, lease, err, c.cause)
		}
	}
}
