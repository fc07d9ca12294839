package sweep

// HasMembers says whether a namespace has a workload of a group.
func (s *Sweeper) HasMembers(namespace, group string) bool {
	s.inventory.mu.RLock()
	defer s.inventory.mu.RUnlock()
	sp := s.inventory.spaces[namespace]
	return sp != nil && sp.groups[group] > 0
}
