package workload

import "testing"

func TestASummaryIgnoresRegistriesAndParking(t *testing.T) {
	summarize := func(image, rest string) TemplateSummary {
		return Summarize(DecodeTemplate(`{"spec": {"containers": [{"image": "` + image + `"}]` + rest + `}}`))
	}
	base := summarize("eu.example.com:5000/shop-eu/web:1", "")
	if other := summarize("us.example.com/shop-us/web:1", ""); other.Images != "web:1" || base.Images != "web:1" || other.Digest == base.Digest {
		t.Errorf("two regions' templates give %v and %v", base, other)
	}
	if parked := summarize("eu.example.com:5000/shop-eu/web:1", `, "nodeSelector": {"baton.dev/parked": "true"}`); parked != base {
		t.Errorf("parking turns %v into %v", base, parked)
	}
	if got := summarize("web:latest", `, "initContainers": [{"image": "web"}, {"image": "init:2@sha256:0123456789abcdef"}]`).Images; got != "web init:2@0123456789ab" {
		t.Errorf("the images are %q", got)
	}
}
