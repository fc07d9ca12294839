package admission

import (
	"fmt"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/egress"
)

// checkURLs refuses a new group with a URL that gossip would never connect to. It only makes the error come
// sooner: gossip applies the rule to each connection, also for a group that was edited or stored before.
func checkURLs(rule egress.Rule, spec v1alpha1.FailoverGroupSpec) error {
	for _, c := range spec.Checks {
		var url string
		switch {
		case c.Disabled:
		case c.HTTP != nil:
			url = c.HTTP.URL
		case c.Prometheus != nil:
			url = c.Prometheus.URL
		}
		if err := rule.CheckURL(url); err != nil {
			return fmt.Errorf("the url of the check %s: %w", c.Name, err)
		}
	}
	if spec.FollowDNS != nil {
		if err := rule.CheckURL(spec.FollowDNS.URL); err != nil {
			return fmt.Errorf("followDNS.url: %w", err)
		}
	}
	return nil
}
