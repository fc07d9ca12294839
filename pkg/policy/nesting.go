package policy

import "github.com/open-policy-agent/opa/v1/ast"

// maxDepth is how deeply a policy's terms may nest. OPA's compile time grows with the square of the depth.
const maxDepth = 100

// checkNesting refuses a module that the compiler would never finish. Its type
// checker writes every value out in full and cannot be interrupted, so sixty
// lines that each double a value, as b := [a, a] does, would hang it.
func checkNesting(module *ast.Module) error {
	global := newScope(nil)
	for _, imported := range module.Imports {
		if imported.Alias != "" {
			global.define(string(imported.Alias), imported.Path, global)
		}
	}
	var all []definition
	for _, rule := range module.Rules {
		local := newScope(global)
		add := func(term *ast.Term) {
			if term != nil {
				all = append(all, definition{term, local})
			}
		}
		for branch := rule; branch != nil; branch = branch.Else {
			for _, term := range []*ast.Term{branch.Head.Key, branch.Head.Value} {
				global.define(ruleName(rule), term, local)
				add(term)
			}
		}
		ast.WalkExprs(rule, func(expr *ast.Expr) bool {
			local.defineIn(expr)
			add(expr.Operand(0))
			add(expr.Operand(1))
			if term, ok := expr.Terms.(*ast.Term); ok {
				add(term)
			}
			return false
		})
	}
	for _, d := range all {
		if d.scope.typeSize(d.term, 0) > maxValue {
			return describe(ast.Errors{problem(d.term.Location, "%v: a value is too large or too deeply nested", errLimit)})
		}
	}
	return nil
}

// A scope holds the terms that each name in a module or a rule may stand for.
type scope struct {
	outer       *scope
	definitions map[string][]definition
	sizes       map[string]int
}

type definition struct {
	term  *ast.Term
	scope *scope
}

func newScope(outer *scope) *scope {
	return &scope{outer: outer, definitions: map[string][]definition{}, sizes: map[string]int{}}
}

func (s *scope) define(name string, term *ast.Term, in *scope) {
	if term != nil {
		s.definitions[name] = append(s.definitions[name], definition{term, in})
	}
}

// defineIn records the variables that expr binds.
func (s *scope) defineIn(expr *ast.Expr) {
	bind := func(pattern, value *ast.Term) {
		if _, isCall := pattern.Value.(ast.Call); !isCall {
			for name := range pattern.Vars() {
				s.define(string(name), value, s)
			}
		}
	}
	switch terms := expr.Terms.(type) {
	case *ast.Every:
		bind(terms.Value, terms.Domain)
	case *ast.SomeDecl:
		if call, ok := terms.Symbols[0].Value.(ast.Call); ok {
			bind(call[len(call)-2], call[len(call)-1])
		}
	case []*ast.Term:
		if len(terms) == 3 && (expr.IsAssignment() || expr.IsEquality()) {
			bind(terms[1], terms[2])
			if expr.IsEquality() {
				bind(terms[2], terms[1])
			}
		}
	}
}

// typeSize estimates the size of a term's type, and stops counting past maxValue.
func (s *scope) typeSize(term *ast.Term, depth int) int {
	if depth > maxDepth {
		return maxValue + 1
	}
	size := 1
	add := func(part *ast.Term) { size = min(size+s.typeSize(part, depth+1), maxValue+1) }
	switch v := term.Value.(type) {
	case ast.Var:
		return s.typeSizeOfName(string(v))
	case ast.Ref:
		if len(v) > 2 && v.HasPrefix(userPackage) {
			if name, ok := v[2].Value.(ast.String); ok {
				return s.typeSizeOfName(string(name))
			}
		}
		return s.typeSize(v[0], depth+1)
	case ast.Call:
		for _, part := range v {
			size = max(size, s.typeSize(part, depth+1))
		}
	case *ast.Array:
		v.Foreach(add)
	case ast.Set:
		v.Foreach(add)
	case ast.Object:
		v.Foreach(func(key, value *ast.Term) { add(key); add(value) })
	case *ast.ArrayComprehension:
		add(v.Term)
	case *ast.SetComprehension:
		add(v.Term)
	case *ast.ObjectComprehension:
		add(v.Key)
		add(v.Value)
	}
	return size
}

func (s *scope) typeSizeOfName(name string) int {
	if s.definitions[name] == nil && s.outer != nil {
		return s.outer.typeSizeOfName(name)
	}
	if _, known := s.sizes[name]; !known {
		s.sizes[name] = 1 // This ends the recursion if the name refers to itself.
		total := 0
		for _, d := range s.definitions[name] {
			total = min(total+d.scope.typeSize(d.term, 0), maxValue+1)
		}
		s.sizes[name] = max(1, total)
	}
	return s.sizes[name]
}
