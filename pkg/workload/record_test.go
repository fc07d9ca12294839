package workload

import (
	"strings"
	"testing"
)

func FuzzARecordIsRefusedByNameOrSurvivesBeingSavedAgain(f *testing.F) {
	for _, seed := range []string{
		`{"version":1,"asked":5,"held":0}`, `{"version":1,"asked":null,"held":true,"fresh":true,"finished":true}`,
		`{"version":1,"asked":"2","held":"0","halted":true,"replicas":7}`, "{\r\n \"Version\": 1, \"asked\": 1e2, \"held\": 0}",
		`{"version":1,"asked":-1,"held":0}`, `{"version":1,"asked":2147483648,"held":0}`, `{"version":1,"asked":{"a":[1.5]},"held":0}`,
		`{"version":2,"asked":5,"held":0}`, `{"version":"1"}`, `{"version":1}`, `{"version":1,"asked":`, `null`, `[]`, "\xff", "",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, k := range []*Kind{kind("Deployment"), kind("CronJob")} {
			r, err := decodeRecord(k, text)
			if err != nil {
				if r != nil || !strings.Contains(err.Error(), AnnotationParked) {
					t.Fatalf("got %+v with %v", r, err)
				}
				continue
			}
			if r.Version != recordVersion || k.HasReplicas() && r.Requested.Count() < 0 {
				t.Fatalf("accepted %+v", r)
			}
			if again, err := decodeRecord(k, r.encode()); err != nil || *again != *r {
				t.Fatalf("%+v came back as %+v, %v", r, again, err)
			}
		}
	})
}
