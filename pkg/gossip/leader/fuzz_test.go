package leader

import "testing"

func FuzzAnnotations(f *testing.F) {
	f.Add(encode(Record{UID: "u", Holder: Identity{Name: "baton-0", Address: "10.0.0.1:7946"}, Fitness: Fitness{ReachableVoters: 2}}))
	f.Add(encode(TransferRequest{Counter: 3}))
	f.Add(`{"version":2,"value":{}}`)
	f.Fuzz(func(t *testing.T, text string) {
		roundTrip[Record](t, text)
		roundTrip[TransferRequest](t, text)
	})
}

func roundTrip[T Record | TransferRequest](t *testing.T, text string) {
	t.Helper()
	var zero T
	value, err := decode[T](text)
	if err != nil && value != zero {
		t.Errorf("a refused annotation gave %+v", value)
	}
	if again, err := decode[T](encode(value)); err != nil || again != value {
		t.Errorf("%+v came back as %+v, %v", value, again, err)
	}
}
