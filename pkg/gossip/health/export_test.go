package health

// Sizes returns how many groups and runners the Monitor holds.
func (m *Monitor) Sizes() (groups, runners int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.groups), len(m.runners)
}
