package verdictrpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"
)

// validateTimeout leaves the webhook time to answer within the 10 s that the API server gives it.
const validateTimeout = 9 * time.Second

// policyQuestion asks gossip to validate a FailoverPolicy's Rego.
type policyQuestion struct {
	Rego string `json:"rego"`
}

// policyAnswer has a Fault unless the policy is valid.
type policyAnswer struct {
	Fault string `json:"fault,omitempty"`
}

// ValidatePolicy asks gossip what is wrong with a policy. It also fails if gossip does not answer.
func (c *Client) ValidatePolicy(ctx context.Context, rego string) error {
	var a policyAnswer
	if err := exchange(ctx, &http.Client{Transport: c.http.Transport, Timeout: validateTimeout}, c.url+validatePath, policyQuestion{rego}, &a); err != nil {
		return fmt.Errorf("the policy was not checked, so apply it again; Baton's gossip container did not answer: %w", err)
	}
	if a.Fault != "" {
		return errors.New(a.Fault)
	}
	return nil
}

func (s *Server) serveValidate(w http.ResponseWriter, r *http.Request) {
	if s.ValidatePolicy == nil {
		http.Error(w, "this server does not validate policies", http.StatusNotImplemented)
		return
	}
	var q policyQuestion
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxPolicyBytes)).Decode(&q); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var a policyAnswer
	if err := s.ValidatePolicy(r.Context(), q.Rego); err != nil {
		a.Fault = err.Error()
	}
	_ = json.NewEncoder(w).Encode(a) // A client that misses the answer refuses the policy.
}
