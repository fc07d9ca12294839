package mesh

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-k8s/baton/pkg/identity"
)

// Config sets up a Mesh. Only IdentityDir and Listen are required.
//
// The callbacks run on the mesh's goroutines, and may call any method of the Mesh.
// One that was under way when Forward was called may end after Forward returns.
type Config struct {
	// IdentityDir holds tls.crt and tls.key, which are read again each second.
	// The member's name is the certificate's only DNS name.
	IdentityDir string
	Listen      string
	// Listener and Dial, if set, take the place of TCP: of Listen, and of the way to other members.
	Listener net.Listener
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	// Proxy is socks5://host:port. It is used for other members only, and resolves their names.
	Proxy      string
	Resolver   *net.Resolver
	Logger     *slog.Logger
	Registerer prometheus.Registerer

	// OnCall answers a Call, on the speaker. from is the member that the connection proved to be.
	// ctx ends when the caller gives up or this replica stops speaking.
	OnCall func(ctx context.Context, from, kind string, body []byte) ([]byte, error)
	// OnReplicaCall answers a CallReplica from a holder of this member's own identity.
	OnReplicaCall func(ctx context.Context, kind string, body []byte) ([]byte, error)
	// OnState takes one atomic batch of a member's keys, and owns it. A nil value is a removal.
	// One member's batches come in order, one at a time. It must return quickly.
	OnState func(from string, changed map[string][]byte)
	// OnLiveness is told of each other member after Speak, and then of each change.
	// It must return quickly.
	OnLiveness func(member string, alive bool)
}

// Mesh is one replica's end of the mesh. Its methods are safe for concurrent use.
type Mesh struct {
	cfg        Config
	name       string
	log        *slog.Logger
	metrics    *metrics
	listener   net.Listener
	dialDirect dialFunc
	dialMember dialFunc
	ctx        context.Context // ends when Run does
	stop       context.CancelFunc
	trust      atomic.Pointer[trust] // replaced under mu
	troubled   atomic.Int32          // links that are dialling, and connections that are being pinged
	outbox     outbox
	reporting  sync.Mutex // held around OnLiveness, to keep it in order across sessions

	mu       sync.RWMutex
	peers    map[string]*peer  // the other members; replaced whole, never changed
	inboxes  map[string]*inbox // of every member that was ever a peer
	replicas map[string]*route // by address
	inbound  map[net.Conn]*inbound
	session  *session // nil unless this replica speaks
	speaker  string   // the address to forward to, if one is known
}

// New loads the identity and binds the port. The Mesh starts with no members, forwarding to nobody.
func New(cfg Config) (*Mesh, error) {
	own, err := identity.Load(cfg.IdentityDir)
	if err != nil {
		return nil, err
	}
	m := &Mesh{cfg: cfg, name: own.Name, log: cfg.Logger}
	m.inboxes, m.replicas, m.inbound = map[string]*inbox{}, map[string]*route{}, map[net.Conn]*inbound{}
	if m.log == nil {
		m.log = slog.New(slog.DiscardHandler)
	}
	m.trust.Store(&trust{own: own, proved: new(proofs)})
	m.metrics = newMetrics(m)
	if m.dialDirect, m.dialMember, err = dialers(cfg); err != nil {
		return nil, err
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	if m.listener = cfg.Listener; m.listener == nil {
		if m.listener, err = new(net.ListenConfig).Listen(m.ctx, "tcp", cfg.Listen); err != nil {
			return nil, fmt.Errorf("mesh port: %w", err)
		}
	}
	if cfg.Registerer != nil {
		if err := cfg.Registerer.Register(m.metrics); err != nil {
			return nil, errors.Join(fmt.Errorf("mesh metrics: %w", err), m.listener.Close())
		}
	}
	return m, nil
}

// Name returns this member's name.
func (m *Mesh) Name() string { return m.name }

// Addr returns the address that New bound.
func (m *Mesh) Addr() net.Addr { return m.listener.Addr() }

// Run serves until ctx ends, then closes the port and every connection, and returns nil.
// Peers are told nothing, since another replica may go on speaking for the member.
func (m *Mesh) Run(ctx context.Context) error {
	server := m.newServer()
	served := make(chan error, 1)
	go func() { served <- server.ServeTLS(m.listener, "", "") }()
	defer func() {
		m.stop()
		m.Forward("")
		_ = m.listener.Close()
		for _, in := range m.accepted() {
			in.close()
		}
		_ = server.Close()
	}()

	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for n := 1; ; n++ {
		select {
		case <-ctx.Done():
			return nil
		case err := <-served:
			return fmt.Errorf("mesh port: %w", err)
		case <-tick.C:
		}
		m.reloadIdentity()
		if n%30 == 0 {
			m.closeUntrusted()
			m.closeIdle()
		}
	}
}

// Speak makes this replica answer calls, run memberlist and publish. Each call starts afresh:
// OnLiveness hears of every peer, OnState gets the whole state of each as soon as it is reached,
// and peers keep this member's old state until the next Publish replaces it.
func (m *Mesh) Speak() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endSession()
	if m.speaker = ""; m.ctx.Err() == nil {
		m.session = m.newSession()
	}
}

// Forward stops this replica speaking, and passes peers' requests to the speaker at
// replicaAddress. With "", they fail at once.
func (m *Mesh) Forward(replicaAddress string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endSession()
	m.speaker = replicaAddress
}

func (m *Mesh) endSession() {
	if m.session != nil {
		m.session.stop()
		m.session = nil
	}
}

// role returns the session if this replica speaks, or else where it forwards to.
func (m *Mesh) role() (*session, string) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.session, m.speaker
}
