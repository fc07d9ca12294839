package imports

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A ban keeps some packages from using something. Its patterns match a whole path, or path#Name.
type ban struct {
	from, use, except string
	// direct limits it to the packages' own files.
	direct bool
	reason string
}

// library matches any import from another module.
const library = `[^/#]+\.[^#]+`

func bans(purePackages []string) []ban {
	pure := strings.Join(purePackages, "|")
	return []ban{{
		from: pure, direct: true,
		use:    `(os|net|syscall|log|io/ioutil|k8s.io/client-go|k8s.io/klog|sigs.k8s.io/controller-runtime)(/[^#]+)?|fmt#Print.*`,
		except: `net/netip|net/url|k8s.io/client-go/util/jsonpath`,
		reason: "a pure package does no I/O, so that the simulation and property tests run the code that production does",
	}, {
		from: pure, direct: true,
		use:    `(time|pkg/clock|k8s.io/apimachinery/pkg/apis/meta/v1)#(Now|NowMicro|Since|Until|Sleep|After|AfterFunc|Tick|NewTicker|NewTimer)|crypto/rand|math/rand(/v2)?#.*`,
		except: `math/rand/v2#(Rand|Source|New.*)`,
		reason: "a pure package is given its time and its randomness, so that a seed replays any failure",
	}, {
		from: pure, direct: true,
		use:    `pkg/[^#]+|pkg/guard#(Run|Probe|PreStop|Install|Rehearse)`,
		except: pure + `|pkg/(api/v1alpha1|clock|contract|guard|guard/wire)`,
		reason: "a pure package takes only types and constants from one that is not, or it would do I/O at second hand",
	}, {
		from: `pkg/contract|pkg/clock|pkg/guard|cmd/guard`, use: library + `|pkg/[^#]+`, except: `pkg/(contract|clock|guard|guard/wire)`,
		reason: "the guard runs in every pod, so it and what it imports keep to the standard library",
	}, {
		from: `cmd/webhook|pkg/webhook/.+|pkg/guard`, use: `github.com/(open-policy-agent|hashicorp/memberlist)[^#]*`,
		reason: "an enforcer obeys a verdict, so neither Rego nor gossip can delay an admission or a stop",
	}, {
		from: `cmd/webhook|pkg/webhook/.+`, use: `pkg/(gossip|core)/[^#]+`, except: `pkg/core/placement`,
		reason: "the webhook learns what was decided only from verdicts",
	}, {
		from: `cmd/gossip|pkg/gossip/.+`, use: `pkg/webhook/[^#]+`,
		reason: "gossip changes no workload, so that no amount of reconciling can delay a renewal",
	}, {
		from: `pkg/webhook/(admission|cache|verdicts|registration|writer)`, use: `pkg/webhook/(reconcile|guards|rehearsal)`,
		reason: "admission reads the cache, so that no controller's work can delay an answer",
	}, {
		from: `cmd/(gossip|webhook)`, use: `(html|text)/template`,
		reason: "a template calls methods by name, so the linker would keep every one, and each replica would map 19 MB more",
	}, {
		from: `(pkg|cmd)/.+`, direct: true, use: `test/[^#]+|testing`,
		reason: "test code is not shipped",
	}}
}

func whole(pattern string) *regexp.Regexp { return regexp.MustCompile("^(" + pattern + ")$") }

// breaches returns the route of each banned use.
func (b ban) breaches(s source) (routes []string) {
	from, use, except := whole(b.from), whole(b.use), whole(b.except)
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if !from.MatchString(name) {
			continue
		}
		for used, route := range s.routes(name, !b.direct) {
			if use.MatchString(used) && !except.MatchString(used) {
				routes = append(routes, route)
			}
		}
	}
	slices.Sort(routes)
	return routes
}

func TestNothingBannedIsUsed(t *testing.T) {
	s := readSource(t)
	_, pure := documented(t)
	for _, b := range bans(pure) {
		for _, route := range b.breaches(s) {
			t.Errorf("%s: %s", route, b.reason)
		}
	}
}

func TestEachBanCatchesABreach(t *testing.T) {
	s := readSource(t)
	_, pure := documented(t)
	all, tried := bans(pure), map[int]bool{}
	for _, c := range []struct{ in, code, route string }{
		{"pkg/core/seat", `import "os"`, "pkg/core/seat -> os"},
		{"pkg/workload", `import "k8s.io/client-go/rest"`, "pkg/workload -> k8s.io/client-go/rest"},
		{"pkg/core/handover", `import t "time"; var now = t.Now`, "pkg/core/handover -> time.Now"},
		{"pkg/core/order", `import "` + module + `pkg/clock"; var _ = clock.Now()`, "pkg/core/order -> pkg/clock.Now"},
		{"pkg/core/member", `import "math/rand/v2"; var _ = rand.IntN(2)`, "pkg/core/member -> math/rand/v2.IntN"},
		{"pkg/core/member", `import "` + module + `pkg/gossip/store"`, "pkg/core/member -> pkg/gossip/store"},
		{"pkg/clock", `import "golang.org/x/sys/unix"`, "cmd/guard -> pkg/guard -> pkg/clock -> golang.org/x/sys/unix"},
		{"pkg/workload", `import "` + module + `pkg/policy"`, "pkg/webhook/reconcile -> pkg/workload -> pkg/policy -> github.com/open-policy-agent/opa/v1/ast"},
		{"cmd/webhook", `import "` + module + `pkg/policy"`, "cmd/webhook -> pkg/policy -> github.com/open-policy-agent/opa/v1/ast"},
		{"pkg/webhook/admission", `import "` + module + `pkg/gossip/mesh"`, "pkg/webhook/admission -> pkg/gossip/mesh -> github.com/hashicorp/memberlist"},
		{"pkg/webhook/reconcile", `import "` + module + `pkg/core/seat"`, "cmd/webhook -> pkg/webhook/reconcile -> pkg/core/seat"},
		{"pkg/gossip/agent", `import "` + module + `pkg/webhook/reconcile"`, "cmd/gossip -> pkg/gossip/agent -> pkg/webhook/reconcile"},
		{"pkg/webhook/admission", `import "` + module + `pkg/webhook/reconcile"`, "pkg/webhook/admission -> pkg/webhook/reconcile"},
		{"pkg/view/page", `import "html/template"`, "cmd/gossip -> pkg/view/page -> html/template"},
		{"pkg/cli", `import "` + module + `test/host"`, "pkg/cli -> test/host"},
	} {
		broken := maps.Clone(s)
		broken.add(t, c.in+"/breach.go", "package p; "+c.code)
		i := slices.IndexFunc(all, func(b ban) bool { return slices.Contains(b.breaches(broken), c.route) })
		if tried[i] = true; i < 0 {
			t.Errorf("no ban catches %s", c.route)
		}
	}
	for i, b := range all {
		if !tried[i] {
			t.Errorf("no case breaks this ban: %s", b.reason)
		}
	}
}

func TestTheArchitectureListsEachPackage(t *testing.T) {
	s := readSource(t)
	listed, _ := documented(t)
	for name := range s {
		if strings.HasPrefix(name, "pkg/") && !slices.ContainsFunc(listed, func(l string) bool { return strings.HasPrefix(name+"/", l+"/") }) {
			t.Errorf("docs/architecture.md does not list %s", name)
		}
	}
	for _, name := range listed {
		if s[name] == nil {
			t.Errorf("docs/architecture.md lists %s, which is gone", name)
		}
	}
}
