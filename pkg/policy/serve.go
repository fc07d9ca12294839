package policy

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/baton-k8s/baton/pkg/core/placement"
	"github.com/baton-k8s/baton/pkg/policy/worker"
)

// Compiling and each evaluation may use cpuLimit. An evaluation gets it once more for each inputPerCPULimit bytes of input.
const (
	cpuLimit         = time.Second
	inputPerCPULimit = 256 << 10
)

type operation int

const (
	parseFile operation = iota
	compilePolicy
	validatePolicy
	evaluateHealth
	evaluatePlacement
	listTests
	runTest
)

// A request holds all that its answer depends on, so that any worker can answer it, even a new one.
// Both ends are the same program, so the format has no version.
type request struct {
	Operation operation
	// Files has the policy or the file to parse, and then any tests.
	Files []sourceFile
	Input json.RawMessage `json:",omitzero"`
	// Test is an index into the reply to listTests.
	Test int
}

// A sourceFile holds bytes, because JSON would replace invalid UTF-8 in a string and hide it from the parser.
type sourceFile struct {
	Name   string
	Source []byte
}

// A reply has an Error, or else the field that the operation calls for.
type reply struct {
	Error     string           `json:",omitzero"`
	IsPolicy  bool             `json:",omitzero"`
	Traits    traits           `json:",omitzero"`
	Health    HealthResult     `json:",omitzero"`
	Placement placement.Result `json:",omitzero"`
	Tests     []string         `json:",omitzero"`
}

// ServeIfWorker returns at once unless [Workers] started this process. In a worker it never returns.
func ServeIfWorker() {
	s := server{policies: map[string]*compiledPolicy{}}
	worker.Serve(func(r request, allow func(time.Duration)) reply {
		allow(cpuLimit)
		answer, err := s.answer(context.Background(), r, allow)
		if err != nil {
			return reply{Error: err.Error()}
		}
		return answer
	})
}

// A server is a worker's state. It forgets nothing, because the pool replaces a worker that has grown large.
type server struct {
	// policies are keyed by their source.
	policies map[string]*compiledPolicy
	// tests were compiled from testFiles.
	tests     []regoTest
	testFiles []sourceFile
}

func (s *server) answer(ctx context.Context, r request, allow func(time.Duration)) (reply, error) {
	switch r.Operation {
	case parseFile:
		module, err := parse(r.Files[0].Name, string(r.Files[0].Source))
		return reply{IsPolicy: err == nil && module.Package.Path.Equal(userPackage)}, err
	case listTests, runTest:
		return s.answerTest(ctx, r, allow)
	default:
		return s.answerPolicy(ctx, r, allow)
	}
}

func (s *server) answerPolicy(ctx context.Context, r request, allow func(time.Duration)) (answer reply, err error) {
	source := string(r.Files[0].Source)
	p := s.policies[source]
	if p == nil {
		if p, err = compile(source); err != nil {
			return reply{}, err
		}
		s.policies[source] = p
	}
	// The limit starts anew, so that it does not matter whether this worker had compiled the policy before.
	allow(cpuLimit * time.Duration(1+len(r.Input)/inputPerCPULimit))
	switch r.Operation {
	case compilePolicy:
		answer.Traits = p.traits
	case validatePolicy:
		err = p.trySamples(ctx)
	case evaluateHealth:
		var in HealthInput
		if err = json.Unmarshal(r.Input, &in); err == nil {
			answer.Health, err = p.evaluateHealth(ctx, in)
		}
	case evaluatePlacement:
		var in placement.Input
		if err = json.Unmarshal(r.Input, &in); err == nil {
			answer.Placement, err = p.place(ctx, in)
		}
	default:
		err = fmt.Errorf("unknown operation %d", r.Operation)
	}
	return answer, err
}

func (s *server) answerTest(ctx context.Context, r request, allow func(time.Duration)) (answer reply, err error) {
	if !reflect.DeepEqual(s.testFiles, r.Files) {
		tests, err := compileTests(r.Files)
		if err != nil {
			return reply{}, err
		}
		s.tests, s.testFiles = tests, r.Files
	}
	if r.Operation == runTest {
		allow(cpuLimit)
		return reply{}, s.tests[r.Test].run(ctx)
	}
	for _, test := range s.tests {
		answer.Tests = append(answer.Tests, test.name)
	}
	return answer, nil
}
