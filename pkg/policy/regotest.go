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

// IsPolicy says whether a file is in package baton, and so is a policy and not tests of one.
func (w *Workers) IsPolicy(ctx context.Context, file File) (bool, error) {
	r, err := w.call(ctx, request{Operation: parseFile, Files: []sourceFile{{file.Name, []byte(file.Source)}}})
	if _, ok := errors.AsType[*workerError](err); ok {
		err = fmt.Errorf("%s: %w", file.Name, err)
	}
	return r.IsPolicy, err
}

// Test runs every rule named test_* against a policy, with the builtins and the
// limits of production. The policy must be one that Validate accepts.
func (w *Workers) Test(ctx context.Context, source string, tests []File) ([]TestResult, error) {
	if err := w.Validate(ctx, source); err != nil || len(tests) == 0 {
		return nil, err
	}
	files := policyFiles(source)
	for _, file := range tests {
		files = append(files, sourceFile{file.Name, []byte(file.Source)})
	}
	listed, err := w.call(ctx, request{Operation: listTests, Files: files})
	if err != nil {
		return nil, err
	}
	var results []TestResult
	for i, name := range listed.Tests { // Each test is a request of its own, so that one that passes a limit fails alone.
		_, err := w.call(ctx, request{Operation: runTest, Files: files, Test: i})
		results = append(results, TestResult{Name: name, Failure: err})
	}
	return results, ctx.Err()
}

// A regoTest is one compiled test.
type regoTest struct {
	name     string
	compiler *ast.Compiler
	rule     ast.Ref
}

// compileTests takes a policy followed by the files of its tests. Only a worker may call it.
func compileTests(files []sourceFile) ([]regoTest, error) {
	var modules []*ast.Module
	for _, file := range files {
		module, err := parse(file.Name, string(file.Source))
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
	var tests []regoTest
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
			tests = append(tests, regoTest{name: locationPrefix(rule.Location) + name, compiler: compiler, rule: ref})
		}
	}
	return tests, nil
}

var builtinPackage = ast.MustParseRef("data.builtin")

func (t regoTest) run(ctx context.Context) error {
	query, err := t.compiler.QueryCompiler().Compile(ast.NewBody(ast.Equality.Expr(ast.VarTerm("answer"), ast.NewTerm(t.rule))))
	if err != nil {
		return err
	}
	answer, err := program{compiler: t.compiler, query: query}.eval(ctx, nil)
	if err == nil && answer != ast.Boolean(true) {
		return errors.New("it does not hold")
	}
	return err
}
