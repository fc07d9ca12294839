package mesh

import (
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-k8s/baton/pkg/identity"
	"github.com/baton-k8s/baton/pkg/plain"
)

// Peer is one entry of the fleet. Address is host:port. CABundle is as [identity.ParseCABundle] takes it.
type Peer struct{ Name, Address, CABundle string }

// Reachability is the outcome of this replica's latest direct request to a member.
type Reachability struct {
	OK  bool
	Err string
}

// A peer is another member, for as long as the fleet lists it.
type peer struct {
	name        string
	route       atomic.Pointer[route] // replaced when the address changes
	packetSlots chan struct{}         // a semaphore that limits the memberlist packets in flight

	reachabilityMu sync.Mutex
	reachability   *Reachability // nil until a request has been tried
	recordedAt     time.Time     // when reach was recorded
}

// SetMembers replaces the fleet. An invalid member is left out and named in the error, and the rest take
// effect. Connections that the new fleet would not have accepted are closed. The error also says if this
// member's own entry is missing, or would make peers refuse its certificate.
func (m *Mesh) SetMembers(members []Peer) error {
	if len(members) > MaxMembers {
		return fmt.Errorf("the fleet is %w: it has %d members, and the limit is %d", ErrTooLarge, len(members), MaxMembers)
	}
	var errs []error
	cas, addresses := map[string][]*x509.Certificate{}, map[string]string{}
	for _, member := range members {
		name, address := canonical(member.Name), canonical(member.Address)
		bundle, err := identity.ParseCABundle(member.CABundle)
		if err = errors.Join(checkName(name), checkAddress(address), err); err == nil && cas[name] != nil {
			err = errors.New("it is listed twice, and only the first entry counts")
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("member %q: %w", member.Name, err))
			continue
		}
		cas[name], addresses[name] = bundle, address
	}

	m.mu.Lock()
	t := *m.trustStore.Load()
	t.cas, t.verified = cas, new(sync.Map)
	m.trustStore.Store(&t)
	m.setPeers(addresses)
	m.mu.Unlock()

	m.closeUntrusted()
	return errors.Join(append(errs, t.checkOwn())...)
}

// setPeers adds, readdresses and removes peers to match addresses. The caller holds m.mu.
func (m *Mesh) setPeers(addresses map[string]string) {
	peers := make(map[string]*peer, len(addresses))
	for name, address := range addresses {
		if name == m.name {
			continue
		}
		p := m.peers[name]
		if p == nil {
			p = &peer{name: name, packetSlots: make(chan struct{}, maxPackets)}
		}
		if old := p.route.Load(); old == nil || old.address != address {
			p.route.Store(m.newRoute(name, address, m.dialMember))
			if old != nil {
				old.close()
			}
		}
		if peers[name] = p; m.inboxes[name] == nil {
			m.inboxes[name] = new(inbox)
		}
	}
	for name, p := range m.peers {
		if peers[name] == nil {
			p.route.Load().close()
		}
	}
	if m.peers = peers; m.session != nil {
		m.session.setPeers(peers, m.inboxes)
	}
}

func (m *Mesh) currentPeers() map[string]*peer {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.peers
}

// Reachability reports on each member that this replica has tried to contact. The leader tries them all; another
// replica tries only those that it calls.
func (m *Mesh) Reachability() map[string]Reachability {
	all := map[string]Reachability{}
	for name, p := range m.currentPeers() {
		p.reachabilityMu.Lock()
		if p.reachability != nil {
			all[name] = *p.reachability
		}
		p.reachabilityMu.Unlock()
	}
	return all
}

// recordReachability records the outcome of a request. A request that was stuck on an old connection can fail
// after another has succeeded on a new one, and such a failure is ignored.
func (m *Mesh) recordReachability(p *peer, tried time.Time, err error) {
	r := Reachability{OK: err == nil}
	if err != nil {
		r.Err = plain.Text(err.Error())
	}
	p.reachabilityMu.Lock()
	defer p.reachabilityMu.Unlock()
	old := p.reachability
	if !r.OK && old != nil && old.OK && tried.Before(p.recordedAt) {
		return
	}
	p.reachability, p.recordedAt = &r, time.Now()
	switch {
	case !r.OK && (old == nil || old.OK):
		m.logRarely("unreachable "+p.name, slog.LevelWarn, "cannot reach a member", "member", p.name, "error", err)
	case r.OK && old != nil && !old.OK:
		m.logRarely("reachable "+p.name, slog.LevelInfo, "reached a member", "member", p.name)
	}
}

func canonical(s string) string { return strings.ToLower(strings.TrimSpace(s)) }

var dnsName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]{0,252}$`)

func checkName(name string) error {
	if !dnsName.MatchString(name) {
		return errors.New("its name is not a DNS name")
	}
	return nil
}

func checkAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	n, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil || n == 0 || net.ParseIP(host) == nil && !dnsName.MatchString(canonical(host)) {
		return fmt.Errorf("address %q is not host:port", address)
	}
	return nil
}
