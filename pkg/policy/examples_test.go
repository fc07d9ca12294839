package policy_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/baton-k8s/baton/pkg/policy"
)

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheExamplesPassTheirTests(t *testing.T) {
	examples, _ := filepath.Glob("../../policies/examples/*/policy.rego")
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, example := range examples {
		tests := filepath.Join(filepath.Dir(example), "policy_test.rego")
		results, err := workers.Test(t.Context(), read(t, example), []policy.File{{Name: tests, Source: read(t, tests)}})
		if err != nil || len(results) == 0 {
			t.Errorf("%s: no test ran: %v", example, err)
		}
		for _, result := range results {
			if result.Failure != nil {
				t.Errorf("%s: %v", result.Name, result.Failure)
			}
		}
	}
}

// Each rego block of the docs is a policy, or tests of the policy before it.
func TestTheDocsExamplesCompile(t *testing.T) {
	for _, page := range []string{"../../docs/health.md", "../../docs/policy.md"} {
		blocks := regexp.MustCompile("(?s)```rego\n(.*?)```|rego: \\|\n(.*?)```").FindAllStringSubmatch(read(t, page), -1)
		if len(blocks) == 0 {
			t.Errorf("%s has no Rego", page)
		}
		var source string
		for _, block := range blocks {
			var tests []policy.File
			if text := block[1] + block[2]; strings.HasPrefix(text, "package baton_test") {
				tests = []policy.File{{Name: page, Source: text}}
			} else {
				source = text
			}
			results, err := workers.Test(t.Context(), source, tests)
			if err != nil {
				t.Errorf("%s: %v, in\n%s", page, err, block[0])
			}
			for _, result := range results {
				if result.Failure != nil {
					t.Errorf("%s: %v", result.Name, result.Failure)
				}
			}
		}
	}
}

func TestTheDocsListEveryBuiltin(t *testing.T) {
	page := read(t, "../../docs/policy.md")
	for _, name := range policy.Functions() {
		if !strings.Contains(page, "`"+name+"`") {
			t.Errorf("docs/policy.md does not list %s", name)
		}
	}
}
