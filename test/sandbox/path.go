package sandbox

import "github.com/baton-k8s/baton/test/network"

// SetPath puts a path between the members. Open connections stay off it, so start
// with Options.NoFleet, and call ApplyFleet afterwards.
func (s *Sandbox) SetPath(path network.Path) { s.network.SetPath(path) }
