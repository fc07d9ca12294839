package sandbox

import (
	"fmt"
	"net"
	"path/filepath"
	"sync/atomic"

	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/network"
	"github.com/baton-k8s/baton/test/pki"
)

// Member is what a Cluster and a Witness have in common: a name, a mesh address and an identity.
type Member struct {
	Name string
	// MeshPort is where the other members reach this one.
	MeshPort host.Port
	// CAs are the member's own, the oldest first. The Fleet pins them all, and
	// the newest signs.
	CAs []*pki.CA

	sandbox   *Sandbox
	checkout  string // has the programs and manifests of its next processes
	mesh      *network.Service
	stopMesh  func()
	reconnect func() // ends the cut that powerOff made
	killed    atomic.Bool
}

func (m *Member) init(s *Sandbox, name string, backends func() []network.Backend) error {
	if s.Cluster(name) != nil || s.Witness(name) != nil {
		return fmt.Errorf("the sandbox already has a member %q", name)
	}
	m.Name, m.sandbox, m.checkout = name, s, s.options.Checkout
	m.mesh = &network.Service{Self: m.Endpoint(), Backends: backends}
	if err := host.Claim(&m.MeshPort); err != nil {
		return err
	}
	if err := m.Move("127.0.0.1"); err != nil {
		return err
	}
	if err := m.AddCA(); err != nil {
		return err
	}
	return m.RotateIdentity()
}

// Endpoint makes a member a Party.
func (m *Member) Endpoint() network.Endpoint { return network.Endpoint(m.Name) }

func (m *Member) part(name string) network.Endpoint { return network.Endpoint(m.Name + "/" + name) }

func (m *Member) file(name string) string { return filepath.Join(m.sandbox.Dir, m.Name, name) }

// IdentityDir holds the member's tls.crt and tls.key.
func (m *Member) IdentityDir() string { return m.file("identity") }

// AddCA gives the member another CA. To rotate its CA: AddCA, ApplyFleet,
// RotateIdentity, drop the old one from CAs, and ApplyFleet again.
func (m *Member) AddCA() error {
	ca, err := pki.NewCA(m.Name)
	if err == nil {
		m.CAs = append(m.CAs, ca)
	}
	return err
}

// RotateIdentity gives the member a new key and certificate, while its processes run.
func (m *Member) RotateIdentity() error { return m.CAs[len(m.CAs)-1].Issue(m.IdentityDir(), m.Name) }

// Move takes MeshPort to another loopback address, such as 127.0.0.2, for the
// test's DNS server to name. Open connections stay. macOS has only 127.0.0.1 and ::1.
func (m *Member) Move(ip string) error {
	if !net.ParseIP(ip).IsLoopback() {
		return fmt.Errorf("%q is not a loopback address", ip)
	}
	stop, err := m.sandbox.network.Serve(net.JoinHostPort(ip, fmt.Sprint(m.MeshPort)), m.mesh)
	if err != nil {
		return err
	}
	if m.stopMesh != nil {
		m.stopMesh()
	}
	m.stopMesh = stop
	return nil
}

// Killed reports whether the member was killed and has not been started since.
func (m *Member) Killed() bool { return m.killed.Load() }

// powerOff drops all of the member's traffic, as with a dead host: its peers get no resets.
func (m *Member) powerOff() {
	if !m.killed.Swap(true) {
		m.reconnect = m.sandbox.network.Add(network.Cut{From: m.Endpoint(), To: network.Outside})
	}
}

func (m *Member) powerOn() {
	if m.killed.Swap(false) {
		m.reconnect()
	}
}
