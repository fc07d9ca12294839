package sandbox

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// PageURL is the address of the replica's status page.
func (r *Replica) PageURL() string { return "http://" + r.PagePort.Addr() + "/" }

// Pages lists the status page of each cluster's leader. It needs no API server.
func (s *Sandbox) Pages(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var out strings.Builder
	for _, c := range s.live() {
		for _, r := range c.Replicas() {
			metrics, _ := r.Gossip.Metrics(ctx) // A replica that does not answer has no page either.
			if leads, _ := metrics.Sum("baton_speaker"); leads > 0 {
				fmt.Fprintf(&out, "Status page of %s: %s\n", c.Name, r.PageURL())
			}
		}
	}
	return out.String()
}
