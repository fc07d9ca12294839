// Package policy compiles and evaluates Rego.
//
// A Policy is the built-in modules of package policies, plus at most one module from a user. It has two entry
// points, each with its own input: health.go decides whether this cluster is healthy and fit, and place.go
// ranks all clusters.
//
// The built-in rules run in the calling process. A user's Rego is parsed, compiled and evaluated only in worker
// processes, which end at a limit on CPU time or memory. [Workers] sends them requests, serve.go answers those,
// and evaluator.go keeps a policy that ends its workers from delaying others. [Registry] holds policies by name.
//
// compile.go builds one program (program.go) for each entry point from the rules that it depends on, so a rule
// never sees the other entry point's input. hooks.go, schema.go and validate.go reject mistakes before a policy
// is used, allowlist.go names the builtins that it may call, and regotest.go runs users' Rego tests.
package policy

import (
	"strings"
	"sync"
	"unicode"
)

// Policy is a policy that compiles. It is safe for concurrent use.
type Policy struct {
	traits traits
	// An evaluator is used only if the entry point has rules of the user's.
	health, placement *evaluator
}

// traits are what compiling a policy shows about it.
type traits struct {
	Digest                              string
	HasHealthRules, HasPlacementRules   bool
	HealthReadsTime, PlacementReadsTime bool
	ReadsWorkloads                      bool
	ChecksRead                          []string
}

// Default returns the built-in policy, which needs no worker.
func Default() *Policy { return defaultPolicy() }

var defaultPolicy = sync.OnceValue(func() *Policy { return &Policy{traits: builtin().traits} })

var builtin = sync.OnceValue(func() *compiledPolicy {
	p, err := compile("package baton")
	if err != nil {
		panic("the built-in policy does not compile: " + err.Error())
	}
	return p
})

// Digest identifies the policy's rules, the built-in ones included. Comments and
// layout do not count.
func (p *Policy) Digest() string { return p.traits.Digest }

// PlacementReadsTime reports whether placement may change with time alone, apart from failback.
func (p *Policy) PlacementReadsTime() bool { return p.traits.PlacementReadsTime }

// HealthReadsTime reports whether health may change with time alone, apart from the ready timeout.
func (p *Policy) HealthReadsTime() bool { return p.traits.HealthReadsTime }

// ChecksRead returns the checks that the policy reads by name. The result must not be changed.
func (p *Policy) ChecksRead() []string { return p.traits.ChecksRead }

// MaxMessage is the most bytes that Clip leaves.
const MaxMessage = 256

// Clip makes text safe for gossip and status: one line, printable and short.
func Clip(text string) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if text = strings.ToValidUTF8(text, "?"); len(text) <= MaxMessage {
		return text
	}
	return strings.ToValidUTF8(text[:MaxMessage-len("...")], "") + "..."
}
