package sandbox

import "github.com/baton-k8s/baton/test/network"

// SetPath sends later connections between members across the path. Open ones do not use it, so start
// with Options.NoFleet, and call ApplyFleet afterwards.
func (s *Sandbox) SetPath(path network.Path) { s.network.SetPath(path) }
