package health

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/egress"
)

func (m *Monitor) probeHTTP(ctx context.Context, spec *v1alpha1.HTTPCheck) sample {
	e, err := m.newEndpoint(ctx, spec.Endpoint)
	if err != nil {
		return newSample(Unknown, "%v", err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.url.String(), nil)
	if err != nil {
		return newSample(Unknown, "bad url: %s", rootCause(err))
	}
	response, err := e.client().Do(request)
	if refused, ok := errors.AsType[redirectError](err); ok {
		return newSample(Unknown, "%v", refused)
	} else if refused, ok := errors.AsType[egress.RefusedError](err); ok {
		return newSample(Unknown, "%v", refused)
	} else if err != nil {
		return newSample(cmp.Or(spec.Unreachable, Unknown), "unreachable: %s", rootCause(err))
	}
	defer response.Body.Close()

	code := response.StatusCode
	message := fmt.Sprintf("answered %d %s", code, http.StatusText(code))
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired, http.StatusTooManyRequests:
		// These statuses are about the client, not about the application's health.
		return newSample(Unknown, "%s", message)
	}
	measurements := measurement{value: new(float64(code))}
	body, err := io.ReadAll(response.Body)
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if err == nil && json.Valid(body) {
		measurements.body = body
	}
	if code/100 != 2 {
		var details struct{ Message string }
		if json.Unmarshal(measurements.body, &details) == nil && details.Message != "" {
			message += ": " + details.Message
		}
		return newSample(Fail, "%s", message).with(measurements)
	}
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return newSample(Unknown, "%s", rootCause(err))
	case err != nil:
		return newSample(cmp.Or(spec.Unreachable, Unknown), "unreachable: %s", rootCause(err))
	}
	return newSample(Pass, "%s", message).with(measurements)
}
