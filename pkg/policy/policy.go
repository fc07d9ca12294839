// Package policy compiles and evaluates Rego.
//
// A Policy is the built-in modules of package policies, plus at most one module from a user. It has two entry
// points, each with its own input: health.go decides whether this cluster is healthy and fit, and place.go
// ranks all clusters.
//
// compile.go builds one program for each entry point from the rules that it depends on, so a rule never sees
// the other entry point's input. hooks.go, schema.go and nesting.go reject mistakes before a policy ever
// runs. allowlist.go names the builtins that a policy may call, and meter.go bounds its work. Registry holds
// policies by name, and Test runs users' Rego tests under the same limits.
package policy

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/topdown"
	"k8s.io/utils/lru"

	"github.com/baton-k8s/baton/pkg/core/placement"
)

// Policy is a compiled policy. It is safe for concurrent use.
type Policy struct {
	digest    string
	health    program
	placement program
	// readRanking reads the answer of the built-in ranking, or of a user's placement rule that replaces it.
	readRanking func(ast.Value, placement.Input) ([]placement.Rank, error)
	// The caches are used only for a program that has none of the user's rules.
	placementCache, healthCache *lru.Cache
}

// A program is the compiled form of one entry point.
type program struct {
	compiler *ast.Compiler
	query    ast.Body
	// rules are the user's rules that the query depends on. If there are none, the program needs no meter.
	rules []*ast.Rule
}

// Default returns the built-in policy.
func Default() *Policy { return builtin() }

var builtin = sync.OnceValue(func() *Policy {
	p, err := Compile("package baton")
	if err != nil {
		panic("the built-in policy does not compile: " + err.Error())
	}
	return p
})

// Digest identifies the policy's rules, the built-in ones included. Comments and
// layout do not count.
func (p *Policy) Digest() string { return p.digest }

// PlacementReadsTime reports whether placement may change with time alone, apart from failback.
func (p *Policy) PlacementReadsTime() bool { return mayRead(p.placement.rules, "now", "fitFor") }

// HealthReadsTime reports whether health may change with time alone, apart from the ready timeout.
func (p *Policy) HealthReadsTime() bool { return mayRead(p.health.rules, "now", "age") }

// errType marks an answer of the wrong type.
var errType = errors.New("wrong type")

// emptyStore backs Rego's data document. Policies have only rules and input.
var emptyStore = inmem.New()

// evalInput runs a program on the JSON form of input. See [program.eval].
func evalInput[T HealthInput | placement.Input](ctx context.Context, p program, input T, extraBudgets int) (ast.Value, error) {
	text, err := json.Marshal(input)
	if err != nil {
		return nil, fmt.Errorf("encoding the policy's input: %w", err)
	}
	value, err := ast.ValueFromReader(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	return p.eval(ctx, ast.NewTerm(value), extraBudgets)
}

// eval returns the value of the query's variable "answer", or nil if it is undefined. The meter's limits are
// multiplied by 1+extraBudgets.
func (p program) eval(ctx context.Context, input *ast.Term, extraBudgets int) (answer ast.Value, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	txn, err := emptyStore.NewTransaction(ctx, storage.TransactionParams{})
	if err != nil {
		return nil, err
	}
	defer emptyStore.Abort(ctx, txn)
	query := topdown.NewQuery(p.query).WithCompiler(p.compiler).WithStore(emptyStore).WithTransaction(txn).
		WithInput(input).WithStrictBuiltinErrors(true)
	if len(p.rules) > 0 {
		ctx, cancel := context.WithTimeoutCause(ctx, deadline, errDeadline)
		defer cancel()
		query = query.WithQueryTracer(&meter{ctx: ctx, extraBudgets: extraBudgets})
	}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case halt:
			err = r.err
		default:
			err = fmt.Errorf("evaluation failed: %v", r)
		}
	}()
	err = query.Iter(ctx, func(r topdown.QueryResult) error {
		answer = r["answer"].Value
		return nil
	})
	if failure, ok := errors.AsType[*topdown.Error](err); ok {
		err = errors.New(locationPrefix(failure.Location) + Clip(failure.Message))
	}
	return answer, err
}

// orEmpty keeps null out of the input, where a policy expects a list.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// orEmptyMap keeps null out of the input, where a policy expects an object.
func orEmptyMap[T any](m map[string]T) map[string]T {
	if m == nil {
		return map[string]T{}
	}
	return m
}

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
