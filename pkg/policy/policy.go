// Package policy compiles and evaluates Rego.
//
// A Policy is the built-in modules of package policies, plus at most one module
// from a user. It answers two questions, each with an input of its own: Judge
// says whether this cluster is healthy and fit, and Place ranks all clusters.
//
// compile.go builds one program for each question from the rules that it
// reaches, so a rule never meets the other's input. hooks.go, schema.go and
// nesting.go hold what is refused before a policy ever runs. allowlist.go names
// the builtins that it may call, and meter.go bounds its work. Registry holds
// policies by name, and Test runs users' Rego tests under the same rules.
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

	"github.com/baton-k8s/baton/pkg/core/placement"
)

// Policy is a compiled policy. It is safe for concurrent use.
type Policy struct {
	digest    string
	health    program
	placement program
	// replaces says that the user's placement rule decides.
	replaces bool
	// These serve only a program that is all built in.
	rankings   memo[placement.Input, placement.Result]
	judgements memo[HealthInput, Judgement]
}

// program answers one question.
type program struct {
	compiler *ast.Compiler
	query    ast.Body
	// rules are the user's rules that the query reaches. With none, the program
	// is all built in, and needs no meter.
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

// ReadsNow says whether placement may change with time alone, failback aside.
func (p *Policy) ReadsNow() bool { return mayRead(p.placement.rules, "now", "fitFor") }

// HealthReadsNow says whether health may change with time alone, the ready
// timeout aside.
func (p *Policy) HealthReadsNow() bool { return mayRead(p.health.rules, "now", "age") }

// errType marks an answer of the wrong type.
var errType = errors.New("wrong type")

// noData is the store behind data. Policies have rules and input only.
var noData = inmem.New()

// eval returns the value of the query's variable "answer", or nil if it is undefined.
func (p program) eval(ctx context.Context, input *ast.Term, shares int) (answer ast.Value, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	txn, err := noData.NewTransaction(ctx, storage.TransactionParams{})
	if err != nil {
		return nil, err
	}
	defer noData.Abort(ctx, txn)
	query := topdown.NewQuery(p.query).WithCompiler(p.compiler).WithStore(noData).WithTransaction(txn).
		WithInput(input).WithStrictBuiltinErrors(true)
	if len(p.rules) > 0 {
		ctx, cancel := context.WithTimeoutCause(ctx, deadline, errDeadline)
		defer cancel()
		query = query.WithQueryTracer(&meter{ctx: ctx, shares: shares})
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
		err = errors.New(at(failure.Location) + Clip(failure.Message))
	}
	return answer, err
}

func inputTerm[T any](input T) (*ast.Term, error) {
	text, err := json.Marshal(input)
	if err != nil {
		return nil, fmt.Errorf("encoding the policy's input: %w", err)
	}
	value, err := ast.ValueFromReader(bytes.NewReader(text))
	return ast.NewTerm(value), err
}

// orEmpty keeps null out of the input, where a policy expects a list.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// MaxMessage is the most bytes that Clip leaves.
const MaxMessage = 256

// Clip makes text fit for gossip and status: one line, printable and short.
func Clip(text string) string {
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
	if text = strings.ToValidUTF8(text, "?"); len(text) <= MaxMessage {
		return text
	}
	return strings.ToValidUTF8(text[:MaxMessage-len("...")], "") + "..."
}
