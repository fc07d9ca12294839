package policy

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/baton-k8s/baton/pkg/core/placement"
)

// A compiledPolicy evaluates Rego in this process, with no limits. Outside a worker, only the built-in policy has one.
type compiledPolicy struct {
	traits    traits
	health    program
	placement program
	// readRanking reads the answer of the built-in ranking, or of a user's placement rule that replaces it.
	readRanking func(ast.Value, placement.Input) ([]placement.Rank, error)
}

// A program is the compiled form of one entry point.
type program struct {
	compiler *ast.Compiler
	query    ast.Body
	// rules are the user's rules that the query depends on.
	rules []*ast.Rule
}

// errType marks an answer of the wrong type.
var errType = errors.New("wrong type")

// emptyStore backs Rego's data document. Policies have only rules and input.
var emptyStore = inmem.New()

// evalInput runs a program on the JSON form of input. See [program.eval].
func evalInput[T HealthInput | placement.Input](ctx context.Context, p program, input T) (ast.Value, error) {
	text, err := json.Marshal(input)
	if err != nil {
		return nil, fmt.Errorf("encoding the policy's input: %w", err)
	}
	value, err := ast.ValueFromReader(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	return p.eval(ctx, ast.NewTerm(value))
}

// eval returns the value of the query's variable "answer", or nil if it is undefined.
func (p program) eval(ctx context.Context, input *ast.Term) (answer ast.Value, err error) {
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
	defer func() {
		if r := recover(); r != nil {
			err = errors.New(Clip(fmt.Sprint("evaluation failed: ", r)))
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
