package health

import (
	"strings"
	"testing"
)

func TestAResultChangesOnlyAtItsThreshold(t *testing.T) {
	results := map[rune]string{'P': Pass, 'F': Fail, 'U': Unknown}
	for _, tc := range []struct{ name, samples, want string }{
		{"a first pass counts at once", "P", "P"},
		{"a first failure does not", "FFF", "UUF"},
		{"a glitch at the start costs one run", "UP", "UP"},
		{"blips are ridden out", "PFFPUUPFFP", "PPPPPPPPPP"},
		{"recovery takes its threshold", "PFFFPFPP", "PPPFFFFP"},
		{"silence becomes Unknown", "PUUUP", "PPPUP"},
		{"silence never adds up to a failure", "PFUFUFUF", "PPPUUUUU"},
		{"silence ends a failure at once, but is no recovery", "FFFUPP", "UUFUUP"},
	} {
		var got strings.Builder
		d := debouncer{failAfter: 3, passAfter: 2}
		for _, s := range tc.samples {
			d.add(sample{result: results[s]})
			got.WriteString(d.result[:1])
		}
		if got.String() != tc.want {
			t.Errorf("%s: %s gives %s, want %s", tc.name, tc.samples, got.String(), tc.want)
		}
	}
}

func TestAMessageFollowsOnlyANewCauseThatLasts(t *testing.T) {
	d := debouncer{failAfter: 1, passAfter: 1}
	var reported []string
	for _, message := range []string{"lag 1", "lag 2.5", "lag -3e+06", "lag 4", "refused", "reset", "refused", "web-1", "web-1", "web-1", "web-2", "web-2", "web-2"} {
		if d.add(sample{result: Fail, message: message}) {
			reported = append(reported, d.message)
		}
	}
	if got := strings.Join(reported, ", "); got != "lag 1, web-1, web-2" {
		t.Error(got)
	}
}
