package health

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/policy"
)

// These are the possible results of a check.
const (
	Pass    = "Pass"
	Fail    = "Fail"
	Unknown = "Unknown"
)

// maxResponse is the largest response, in bytes, that is passed to a policy.
const maxResponse = 256 << 10

// sample is the outcome of one run of a probe.
type sample struct {
	result  string
	message string
	measurement
}

// measurement is the data that a sample passes to the policy.
type measurement struct {
	value   *float64
	values  []float64
	body    json.RawMessage
	objects []json.RawMessage
}

func newSample(result, format string, args ...any) sample {
	return sample{result: result, message: policy.Clip(fmt.Sprintf(format, args...))}
}

func (s sample) with(m measurement) sample {
	s.measurement = m
	return s
}

// probe takes one sample. Its calls never overlap, so it may keep state.
type probe func(context.Context) sample

func (m *Monitor) newProbe(spec v1alpha1.Probe) (kind string, p probe) {
	switch {
	case spec.APIServer != nil:
		return "apiserver", m.probeAPIServer
	case spec.Nodes != nil:
		return "nodes", func(ctx context.Context) sample { return m.probeNodes(ctx, spec.Nodes) }
	case spec.Pods != nil && *spec.Pods == v1alpha1.PodsCheck{}:
		return "pods", m.anyPodProbe()
	case spec.Pods != nil:
		return "pods", func(ctx context.Context) sample { return m.probePods(ctx, spec.Pods) }
	case spec.HTTP != nil:
		return "http", func(ctx context.Context) sample { return m.probeHTTP(ctx, spec.HTTP) }
	case spec.Prometheus != nil:
		return "prometheus", func(ctx context.Context) sample { return m.probePrometheus(ctx, spec.Prometheus) }
	case spec.Resource != nil:
		return "resource", func(ctx context.Context) sample { return m.probeResource(ctx, spec.Resource) }
	}
	return "unknown", func(context.Context) sample { return newSample(Unknown, "this release does not know the check's type") }
}
