package policy

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
)

// Work is counted, not timed, so that a policy gives the same answer on an overloaded machine as on an idle
// one. A unit of work is one value, or bytesPerUnit of text.
const (
	maxWork      = 1_000_000
	maxValue     = 100_000
	stepWork     = 10
	bytesPerUnit = 8
	// Health rules get one extra budget for every workloadsPerBudget workloads in the group.
	workloadsPerBudget = 2000
)

// deadline stops an evaluation whose work the count underestimates. Only tests change it.
var deadline = 20 * time.Second

var (
	errLimit    = errors.New("the policy is too costly")
	errDeadline = fmt.Errorf("%w: it did not finish in %s", errLimit, deadline)
)

// A halt is a panic value that ends an evaluation. OPA checks for cancellation only between expressions, and
// one expression is enough to exhaust memory.
type halt struct{ err error }

// A meter is a tracer that enforces the limits. It sees each expression before it is evaluated, and charges
// for its operands and for what it is about to build.
type meter struct {
	ctx  context.Context
	work int
	// extraBudgets raises the limits for a large input: they are multiplied by 1+extraBudgets.
	extraBudgets int
	// location is the latest position in the user's source.
	location *ast.Location
}

func (m *meter) valueLimit() int { return maxValue * (1 + m.extraBudgets) }

func (*meter) Enabled() bool               { return true }
func (*meter) Config() topdown.TraceConfig { return topdown.TraceConfig{} }

func (m *meter) TraceEvent(event topdown.Event) {
	if event.Op != topdown.EvalOp && event.Op != topdown.ExitOp {
		return
	}
	if m.ctx.Err() != nil {
		panic(halt{context.Cause(m.ctx)})
	}
	if event.Location != nil && event.Location.File != "" && !strings.HasPrefix(event.Location.File, "builtin/") {
		m.location = event.Location
	}
	m.charge(stepWork)
	switch node := event.Node.(type) {
	case *ast.Rule:
		for _, term := range []*ast.Term{node.Head.Key, node.Head.Value} {
			if term != nil {
				m.charge(m.size(event.Plug(term)))
			}
		}
	case *ast.Expr:
		if term, ok := node.Terms.(*ast.Term); ok {
			m.charge(m.size(event.Plug(term)))
		} else if node.IsCall() {
			operands := make([]*ast.Term, len(node.Operands()))
			for i, operand := range node.Operands() {
				operands[i] = event.Plug(operand)
				m.charge(m.size(operands[i]))
			}
			m.charge(int(min(m.builtinCost(node.Operator().String(), operands), float64(m.valueLimit()+1))))
		}
	}
}

func (m *meter) charge(units int) {
	if units > m.valueLimit() {
		panic(halt{fmt.Errorf("%s%w: it builds too large a value", locationPrefix(m.location), errLimit)})
	}
	if m.work += units; m.work > maxWork*(1+m.extraBudgets) {
		panic(halt{fmt.Errorf("%s%w: it takes too many steps", locationPrefix(m.location), errLimit)})
	}
}

// size measures a value as if it were written out, and stops counting past the limit. Values share their
// parts, so one that is small in memory may be huge to compare or print.
func (m *meter) size(term *ast.Term) int {
	total := 0
	var add func(term *ast.Term) bool
	add = func(term *ast.Term) bool {
		total++
		switch v := term.Value.(type) {
		case ast.String:
			total += len(v) / bytesPerUnit
		case ast.Number:
			// Arithmetic writes exponents out in full.
			if e := strings.IndexAny(string(v), "eE"); len(v) > 400 || e >= 0 && len(v)-e > len("e-308") {
				total += m.valueLimit()
			}
		case ast.Ref:
			// Looking into a value costs the same however large it is.
			for _, key := range v[1:] {
				add(key)
			}
		case *ast.Array:
			v.Until(add)
		case ast.Set:
			v.Until(add)
		case ast.Object:
			v.Until(func(key, value *ast.Term) bool { return add(key) || add(value) })
		}
		return total > m.valueLimit()
	}
	add(term)
	return total
}

// padding matches what in a format may make sprintf's output longer than its
// arguments: a width, a precision, or an argument used again.
var padding = regexp.MustCompile(`%[-+# 0-9.*\[\]]+`)

var digits = regexp.MustCompile(`[0-9]+`)

// builtinCost returns the cost of the builtins whose work can far exceed the size of their operands.
func (m *meter) builtinCost(builtin string, operands []*ast.Term) float64 {
	text := func(i int) string { s, _ := operands[i].Value.(ast.String); return string(s) }
	number := func(i int) float64 { n, _ := operands[i].Value.(ast.Number); f, _ := n.Float64(); return f }
	switch builtin {
	case ast.NumbersRange.Name:
		return math.Abs(number(1) - number(0))
	case ast.Concat.Name:
		return float64(len(text(0))) * float64(m.size(operands[1])) / bytesPerUnit
	case ast.Replace.Name:
		return float64(strings.Count(text(0), text(1))) * float64(len(text(2))) / bytesPerUnit
	case ast.Split.Name:
		return float64(strings.Count(text(0), text(1)))
	case ast.RegexMatch.Name:
		return float64(len(text(0))) * float64(len(text(1))) / (bytesPerUnit * bytesPerUnit)
	case ast.Sprintf.Name:
		var units float64
		for _, verb := range padding.FindAllString(text(0), -1) {
			if strings.Contains(verb, "*") {
				return math.Inf(1)
			}
			units += float64(strings.Count(verb, "[") * m.size(operands[1]))
			for _, width := range digits.FindAllString(verb, -1) {
				n, _ := strconv.ParseFloat(width, 64)
				units += n / bytesPerUnit
			}
		}
		return units
	}
	return 0
}
