package mesh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/baton-k8s/baton/pkg/identity"
)

const (
	identityReloadInterval  = time.Second
	connectionCheckInterval = 30 * time.Second
)

// Config sets up a Mesh. IdentityDir and Listen are required, and so are the callbacks if the Mesh is to lead
// or to be called by another replica.
//
// The callbacks run on the mesh's goroutines, and may call any method of the Mesh. A callback that was
// running when Forward was called may end after Forward returns.
type Config struct {
	// IdentityDir holds tls.crt and tls.key, which are read again each second.
	// The member's name is the certificate's only DNS name.
	IdentityDir string
	Listen      string
	// Listener, if set, replaces Listen, and Dial replaces TCP for outgoing connections. They let tests and
	// benchmarks run a fleet in memory.
	Listener net.Listener
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	// Proxy is socks5://host:port. It is used for other members only, and resolves their names.
	Proxy      string
	Resolver   *net.Resolver
	Logger     *slog.Logger
	Registerer prometheus.Registerer

	// OnCall answers a Call, on the leader. from is the authenticated caller. ctx ends when the caller gives
	// up or this replica stops leading.
	OnCall func(ctx context.Context, from, kind string, body []byte) ([]byte, error)
	// OnReplicaCall answers a CallReplica from another replica of this member.
	OnReplicaCall func(ctx context.Context, kind string, body []byte) ([]byte, error)
	// OnState receives one atomic batch of a member's keys, and may keep it. A nil value is a removal. One
	// member's batches arrive in order, one at a time. OnState must return quickly.
	OnState func(from string, changed map[string][]byte)
	// OnLiveness is called for each other member when this replica becomes the leader, and then for each
	// change. It must return quickly.
	OnLiveness func(member string, alive bool)
}

// Mesh is one replica's end of the mesh. Its methods are safe for concurrent use.
type Mesh struct {
	cfg              Config
	name             string
	log              *slog.Logger
	loggedAt         sync.Map // the time of the last line of each kind; an unauthenticated client cannot add kinds
	refused, dropped *prometheus.CounterVec
	listener         net.Listener
	dialDirect       dialFunc
	dialMember       dialFunc
	ctx              context.Context // ends when Run does
	stop             context.CancelFunc
	trustStore       atomic.Pointer[trustStore] // replaced under mu
	troubledLinks    atomic.Int32               // how many links are dialling, plus how many connections are being pinged
	outbox           outbox
	reporting        sync.Mutex // held around OnLiveness, to keep it in order across sessions

	mu            sync.RWMutex
	peers         map[string]*peer  // the other members; replaced whole, never changed
	inboxes       map[string]*inbox // by name, for every member that has ever been a peer
	replicas      map[string]*route // by address
	inbound       map[net.Conn]*inbound
	session       *session // nil unless this replica is the leader
	leaderAddress string   // the address to forward to, if one is known
}

// New loads the identity and binds the port. The Mesh starts with no members, forwarding to nobody.
func New(cfg Config) (*Mesh, error) {
	own, err := identity.Load(cfg.IdentityDir)
	if err != nil {
		return nil, err
	}
	m := &Mesh{cfg: cfg, name: own.Name, log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))}
	m.inboxes, m.replicas, m.inbound = map[string]*inbox{}, map[string]*route{}, map[net.Conn]*inbound{}
	m.outbox.values, m.outbox.current.version = map[string][]byte{}, 1
	m.trustStore.Store(&trustStore{own: own})
	m.makeCounters()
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
		if err := cfg.Registerer.Register(prometheus.CollectorFunc(m.collect)); err != nil {
			return nil, errors.Join(fmt.Errorf("mesh metrics: %w", err), m.listener.Close())
		}
	}
	return m, nil
}

// Name returns this member's name.
func (m *Mesh) Name() string { return m.name }

// Run serves until ctx ends, then closes the port and every connection, and returns nil.
// Peers are told nothing, since another replica may go on leading the member.
func (m *Mesh) Run(ctx context.Context) error {
	server := m.newServer()
	defer func() {
		m.stop()
		m.Forward("")
		for _, in := range m.accepted() {
			_ = in.socket.Close()
		}
		_ = server.Close()
	}()

	go wait.Until(m.reloadIdentity, identityReloadInterval, m.ctx.Done())
	go wait.Until(m.closeUntrusted, connectionCheckInterval, m.ctx.Done())
	go wait.Until(m.closeIdle, connectionCheckInterval, m.ctx.Done())

	defer context.AfterFunc(ctx, func() { _ = m.listener.Close() })()
	if err := server.ServeTLS(m.listener, "", ""); ctx.Err() == nil {
		return fmt.Errorf("mesh port: %w", err)
	}
	return nil
}

// Lead makes this replica the leader: it answers calls, runs memberlist and publishes state. Each call
// starts a new session, in which OnLiveness is called for every peer and OnState gets each peer's full state
// as soon as it is reached. Peers keep this member's old state until it next publishes.
func (m *Mesh) Lead() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endSession()
	if m.leaderAddress = ""; m.ctx.Err() == nil {
		m.session = m.newSession()
	}
}

// Forward ends this replica's leadership, and forwards peers' requests to the leader at replicaAddress. If
// that is empty, their requests fail at once.
func (m *Mesh) Forward(replicaAddress string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endSession()
	m.leaderAddress = replicaAddress
}

func (m *Mesh) endSession() {
	if m.session != nil {
		m.session.stop()
		m.session = nil
	}
}

// role returns the session if this replica is the leader, and otherwise the address that it forwards to.
func (m *Mesh) role() (*session, string) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.session, m.leaderAddress
}
