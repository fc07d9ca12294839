package member

import (
	"slices"

	"github.com/baton-k8s/baton/pkg/core/handover"
	"github.com/baton-k8s/baton/pkg/core/order"
)

// Effect returns the directives in effect for a group.
func (m *Replica) Effect(name string) order.Effect { return m.directives.Effect(name, m.name) }

// SilentVoters names the other voters that do not answer.
func (m *Replica) SilentVoters() []string {
	return slices.DeleteFunc(slices.Clone(m.fleet.Voters), func(name string) bool { return name == m.name || m.alive[name] })
}

// RecordDrill takes a drill of a group that this cluster has run, and that passed.
func (m *Replica) RecordDrill(name string, d handover.PassedDrill) {
	if g := m.existing(name); g != nil && g.RecordDrill(d) {
		m.markDirty(g)
	}
}
