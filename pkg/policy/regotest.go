package policy

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
)

// File is Rego source and the name to report it by.
type File struct {
	Name   string
	Source string
}

// TestResult is the outcome of one Rego test.
type TestResult struct {
	// Name is the file, the line and the rule.
	Name string
	// Failure is nil if the test passed.
	Failure error
}

// IsPolicy says whether a file is in package baton, and so is a policy and not
// tests of one.
func IsPolicy(file File) (bool, error) {
	module, err := parse(file.Name, file.Source)
	return err == nil && module.Package.Path.Equal(userPackage), err
}

// Test runs every rule named test_* against a policy, with the builtins and the
// limits of production. The policy must be one that Validate accepts.
func Test(ctx context.Context, source string, tests []File) ([]TestResult, error) {
	if err := Validate(source); err != nil {
		return nil, err
	}
	var modules []*ast.Module
	for _, file := range append([]File{{Name: userFile, Source: source}}, tests...) {
		module, err := parse(file.Name, file.Source)
		if err != nil {
			return nil, err
		}
		if path := module.Package.Path; len(modules) > 0 && (path.HasPrefix(userPackage) || path.HasPrefix(builtinPackage)) {
			return nil, fmt.Errorf("%stests need a package of their own, such as baton_test", locationPrefix(module.Package.Location))
		}
		modules = append(modules, module)
	}
	compiler, err := compileAll(modules...)
	if err != nil {
		return nil, err
	}
	var results []TestResult
	seen := map[string]bool{}
	for _, module := range modules[1:] {
		for _, rule := range module.Rules {
			name := ruleName(rule)
			if !strings.HasPrefix(name, "test_") {
				continue
			}
			ref := module.Package.Path.Append(ast.StringTerm(name))
			if seen[ref.String()] {
				// Rego would pass both if either held.
				return nil, fmt.Errorf("%sanother test is named %s", locationPrefix(rule.Location), name)
			}
			seen[ref.String()] = true
			results = append(results, TestResult{Name: locationPrefix(rule.Location) + name, Failure: runTest(ctx, compiler, rule, ref)})
		}
	}
	return results, nil
}

var builtinPackage = ast.MustParseRef("data.builtin")

func runTest(ctx context.Context, compiler *ast.Compiler, rule *ast.Rule, ref ast.Ref) error {
	query, err := compiler.QueryCompiler().Compile(ast.NewBody(ast.Equality.Expr(ast.VarTerm("answer"), ast.NewTerm(ref))))
	if err != nil {
		return err
	}
	answer, err := program{compiler: compiler, query: query, rules: []*ast.Rule{rule}}.eval(ctx, nil, 0)
	if err == nil && answer != ast.Boolean(true) {
		return errors.New("it does not hold")
	}
	return err
}
