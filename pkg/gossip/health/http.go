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
)

func (m *Monitor) probeHTTP(ctx context.Context, spec *v1alpha1.HTTPCheck) sample {
	e, err := m.newEndpoint(ctx, spec.Endpoint)
	if err != nil {
		return outcome(Unknown, "%v", err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.url.String(), nil)
	if err != nil {
		return outcome(Unknown, "bad url: %s", cause(err))
	}
	response, err := e.client().Do(request)
	if refused, ok := errors.AsType[refusal](err); ok {
		return outcome(Unknown, "%v", refused)
	} else if err != nil {
		return outcome(cmp.Or(spec.Unreachable, Unknown), "unreachable: %s", cause(err))
	}
	defer response.Body.Close()

	code := response.StatusCode
	message := fmt.Sprintf("answered %d %s", code, http.StatusText(code))
	switch code {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired, http.StatusTooManyRequests:
		// These judge the asker, not the application.
		return outcome(Unknown, "%s", message)
	}
	seen := measured{value: new(float64(code))}
	body, err := io.ReadAll(response.Body)
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	if err == nil && json.Valid(body) {
		seen.body = body
	}
	if code/100 != 2 {
		var said struct{ Message string }
		if json.Unmarshal(seen.body, &said) == nil && said.Message != "" {
			message += ": " + said.Message
		}
		return outcome(Fail, "%s", message).with(seen)
	}
	switch {
	case errors.Is(err, errTooLarge):
		return outcome(Unknown, "%v", err)
	case err != nil:
		return outcome(cmp.Or(spec.Unreachable, Unknown), "unreachable: %s", cause(err))
	}
	return outcome(Pass, "%s", message).with(seen)
}
