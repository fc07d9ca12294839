// Package keepalive makes client-go notice quickly that a connection to the API server is dead.
package keepalive

import "os"

// Enable makes client-go ping a connection that has been silent for 2 s, and close it
// if no answer comes in 3 s more. By default that takes 45 s, and a request that times out leaves its
// connection open, so one of several API servers that dies silently would stall the leader's Lease,
// every write of a vote and every park for that long.
//
// Call it before any client is made. client-go takes these settings only from the environment.
func Enable() error {
	for name, seconds := range map[string]string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS": "2", "HTTP2_PING_TIMEOUT_SECONDS": "3"} {
		if os.Getenv(name) == "" {
			if err := os.Setenv(name, seconds); err != nil {
				return err
			}
		}
	}
	return nil
}
