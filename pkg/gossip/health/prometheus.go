package health

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/egress"
)

// defaultMaxAge is twice the interval at which Prometheus scrapes, and evaluates rules, by default.
const defaultMaxAge = 2 * time.Minute

func (m *Monitor) probePrometheus(ctx context.Context, spec *v1alpha1.PrometheusCheck) sample {
	e, err := m.newEndpoint(ctx, spec.Endpoint)
	if err != nil {
		return newSample(Unknown, "%v", err)
	}
	client, err := api.NewClient(api.Config{Address: e.url.String(), Client: e.client()})
	if err != nil {
		return newSample(Unknown, "bad url: %s", rootCause(err))
	}
	q := query{api: promv1.NewAPI(client), text: m.expand(spec.Query), maxAge: defaultMaxAge}
	if spec.MaxAge != nil {
		q.maxAge = spec.MaxAge.Duration
	}
	answer, warnings, fresh, err := q.run(ctx, spec.Range)
	if refused, ok := errors.AsType[*promv1.Error](err); ok {
		return newSample(Unknown, "Prometheus answered with an error: %s", refused.Msg)
	} else if refused, ok := errors.AsType[egress.RefusedError](err); ok {
		return newSample(Unknown, "%v", refused)
	} else if err != nil {
		return newSample(Unknown, "no usable answer from Prometheus: %s", rootCause(err))
	}
	if warnings = slices.DeleteFunc(warnings, isNotice); len(warnings) > 0 {
		return newSample(Unknown, "Prometheus warns, so the data may be partial: %s", warnings[0])
	}
	values, err := series(answer, fresh)
	if errors.Is(err, errNoData) {
		return newSample(Unknown, "%v from the last %s", err, q.maxAge)
	} else if err != nil {
		return newSample(Unknown, "%v", err)
	}
	if stale, err := q.stale(ctx, answer, spec.Range != nil); err != nil {
		return newSample(Unknown, "no usable answer from Prometheus about the sample's age: %s", rootCause(err))
	} else if stale {
		return newSample(Unknown, "the latest sample is older than maxAge, %s", q.maxAge)
	}
	return checkBounds(spec, values, answer.Type() == model.ValMatrix)
}

// isNotice reports whether a warning is only advice about the query. Thanos, and Prometheus 2.48 to 2.53, send those among the warnings.
func isNotice(warning string) bool { return strings.HasPrefix(warning, "PromQL info") }

// query is a check's PromQL, and the server that answers it.
type query struct {
	api    promv1.API
	text   string
	maxAge time.Duration
}

// run runs the query. It asks the server to ignore samples older than maxAge, instead of the default five
// minutes. For a range, fresh is the earliest time that counts as the last step.
func (q query) run(ctx context.Context, window *v1alpha1.QueryRange) (answer model.Value, warnings promv1.Warnings, fresh time.Time, err error) {
	if window == nil {
		answer, warnings, _, err = q.api.Query(ctx, q.text, time.Time{}, promv1.WithLookbackDelta(q.maxAge))
		return answer, warnings, fresh, err
	}
	// The range is a whole number of steps, so that the last sample falls on now.
	now, step := time.Now().Truncate(time.Millisecond), window.Step.Truncate(time.Millisecond)
	steps := promv1.Range{Start: now.Add(-window.Duration.Truncate(step)), End: now, Step: step}
	answer, warnings, _, err = q.api.QueryRange(ctx, q.text, steps, promv1.WithLookbackDelta(q.maxAge))
	fresh = now.Add(-min(step/2, time.Second))
	// A query frontend, such as Thanos's, rounds the range's end down to a whole step. An instant query then supplies the last sample.
	if matrix, _ := answer.(model.Matrix); err == nil && len(matrix) == 1 && endsBefore(matrix[0].Values, fresh) {
		latest, moreWarnings, _, err := q.api.Query(ctx, q.text, now, promv1.WithLookbackDelta(q.maxAge))
		if err != nil {
			return nil, nil, fresh, err
		}
		warnings = append(warnings, moreWarnings...)
		if all, _ := samplesOf(latest); len(all) == 1 {
			matrix[0].Values = append(matrix[0].Values, all[0]...)
		}
	}
	return answer, warnings, fresh, err
}

func endsBefore(samples []model.SamplePair, t time.Time) bool {
	return len(samples) > 0 && samples[len(samples)-1].Timestamp.Time().Before(t)
}

// stale reports whether the answer's one series ends in a sample older than maxAge. An answer carries the
// time of the query and not that of the sample, and some servers ignore lookback_delta, so a second query
// asks for the sample's own time. For a computed value, such as a sum, that is also the time of the query.
func (q query) stale(ctx context.Context, answer model.Value, isRange bool) (bool, error) {
	if raw, ok := answer.(model.Matrix); ok && !isRange { // A range selector gives the samples as they are.
		return time.Since(raw[0].Values[len(raw[0].Values)-1].Timestamp.Time()) > q.maxAge, nil
	}
	if answer.Type() == model.ValScalar {
		return false, nil
	}
	// The line break ends any comment in the query.
	ages, _, _, err := q.api.Query(ctx, "time() - timestamp("+q.text+"\n)", time.Time{}, promv1.WithLookbackDelta(q.maxAge))
	if refused, ok := errors.AsType[*promv1.Error](err); ok && refused.Type == promv1.ErrBadData {
		return false, nil // It is a range query of a scalar, which has no age.
	}
	age, _ := ages.(model.Vector)
	return len(age) > 0 && float64(age[0].Value) > q.maxAge.Seconds(), err
}

var errNoData = errors.New("the query gave no data")

// samplesOf returns the samples of each of the answer's series.
func samplesOf(answer model.Value) (all [][]model.SamplePair, _ error) {
	switch answer := answer.(type) {
	case *model.Scalar:
		all = append(all, []model.SamplePair{{Timestamp: answer.Timestamp, Value: answer.Value}})
	case model.Vector:
		for _, s := range answer {
			if s.Histogram != nil {
				return nil, errors.New("the query gave a histogram, not a number")
			}
			all = append(all, []model.SamplePair{{Timestamp: s.Timestamp, Value: s.Value}})
		}
	case model.Matrix:
		for _, s := range answer {
			all = append(all, s.Values)
		}
	default:
		return nil, errors.New("the query gave no number")
	}
	return all, nil
}

// series returns the finite samples of the answer's one series. The last is the
// latest, and is no older than fresh.
func series(answer model.Value, fresh time.Time) ([]float64, error) {
	all, err := samplesOf(answer)
	switch {
	case err != nil:
		return nil, err
	case len(all) > 1:
		return nil, fmt.Errorf("the query gave %d series; reduce them to one, as with sum() or min()", len(all))
	case len(all) == 0 || len(all[0]) == 0:
		return nil, errNoData
	}
	finite := func(v model.SampleValue) bool { return !math.IsNaN(float64(v)) && !math.IsInf(float64(v), 0) }
	if last := all[0][len(all[0])-1]; !finite(last.Value) {
		return nil, fmt.Errorf("the query gave %s", last.Value)
	} else if endsBefore(all[0], fresh) {
		return nil, errors.New("the query gave no data for the latest step")
	}
	var values []float64
	for _, pair := range all[0] {
		if finite(pair.Value) {
			values = append(values, float64(pair.Value))
		}
	}
	return values, nil
}

// checkBounds passes if any of the values is within the check's bounds.
func checkBounds(spec *v1alpha1.PrometheusCheck, values []float64, isRange bool) sample {
	latest := values[len(values)-1]
	measurements := measurement{value: &latest}
	if isRange {
		measurements.values = values
	}
	low := func(v float64) bool { return spec.Min != nil && v < *spec.Min }
	high := func(v float64) bool { return spec.Max != nil && v > *spec.Max }
	switch {
	case spec.Min == nil && spec.Max == nil:
		return newSample(Pass, "the query gave a value").with(measurements)
	case slices.ContainsFunc(values, func(v float64) bool { return !low(v) && !high(v) }):
		return newSample(Pass, "within bounds").with(measurements)
	case low(latest):
		return newSample(Fail, "%.6g is below the minimum, %g", latest, *spec.Min).with(measurements)
	}
	return newSample(Fail, "%.6g is above the maximum, %g", latest, *spec.Max).with(measurements)
}
