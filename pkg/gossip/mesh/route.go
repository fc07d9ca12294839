package mesh

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/proxy"
)

const (
	// bulkSize is the size from which a batch of state uses the bulk link. For a member that is never called,
	// as most are in a large fleet, the size is uncalledBulkSize.
	bulkSize, uncalledBulkSize = 16 << 10, 64 << 10
	// idleTimeout is how long an unused bulk connection, or an unused route to a replica, is kept.
	idleTimeout = 30 * time.Second
)

type dialFunc func(ctx context.Context, network, address string) (net.Conn, error)

// dialers returns one dialer for this member's replicas, and one for other members, which may use a proxy.
func dialers(cfg Config) (direct, member dialFunc, err error) {
	d := &net.Dialer{Resolver: cfg.Resolver}
	if cfg.Dial != nil {
		return cfg.Dial, cfg.Dial, nil
	}
	if strings.TrimSpace(cfg.Proxy) == "" {
		return d.DialContext, d.DialContext, nil
	}
	u, err := url.Parse(strings.TrimSpace(cfg.Proxy))
	if err != nil || u.Scheme != "socks5" && u.Scheme != "socks5h" || checkAddress(u.Host) != nil {
		// The value is left out, since it may hold a password.
		return nil, nil, errors.New("the mesh proxy is not of the form socks5://host:port")
	}
	socks, err := proxy.FromURL(u, d)
	if err != nil {
		return nil, nil, fmt.Errorf("mesh proxy: %w", err)
	}
	return d.DialContext, socks.(proxy.ContextDialer).DialContext, nil //nolint:errcheck // Every SOCKS5 dialer is one.
}

// A route holds the links to one address, at which one member is expected. Large batches of state use bulk,
// and everything else uses primary.
type route struct {
	address       string
	primary, bulk *link
	close         context.CancelFunc
	called        atomic.Bool
}

func (m *Mesh) newRoute(member, address string, dial dialFunc) *route {
	ctx, cancel := context.WithCancel(m.ctx)
	connect := func(ctx context.Context) (*conn, error) { return m.connect(ctx, member, address, dial) }
	return &route{address: address, primary: newLink(ctx, m, connect), bulk: newLink(ctx, m, connect), close: cancel}
}

func (r *route) linkFor(req request) *link {
	if req.urgent() {
		r.called.Store(true)
	}
	if size := req.size(); req.path == pathState && (size >= uncalledBulkSize || size >= bulkSize && r.called.Load()) {
		return r.bulk
	}
	return r.primary
}

// connect resolves the address again, dials it, and checks that the server is member.
func (m *Mesh) connect(ctx context.Context, member, address string, dial dialFunc) (*conn, error) {
	raw, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: &countingConn{Conn: raw}, own: m.trustStore.Load().own}
	secure := tls.Client(c.socket, &tls.Config{
		MinVersion:           tls.VersionTLS13,
		NextProtos:           []string{"h2"},
		ServerName:           member,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.own.KeyPair, nil },
		InsecureSkipVerify:   true, //nolint:gosec // VerifyConnection checks against the member's own CAs.
		VerifyConnection: func(cs tls.ConnectionState) error {
			c.chain, c.trustStore = cs.PeerCertificates, m.trustStore.Load()
			name, refused := c.trustStore.authenticate(c.chain)
			if refused == nil && name != member {
				refused = &refusal{reasonWrongMember, fmt.Errorf("it is %q, not %q", name, member)}
			}
			if refused != nil {
				return fmt.Errorf("refused the server at %s: %w", address, m.refuse(address, refused))
			}
			return nil
		},
	})
	if err = secure.HandshakeContext(ctx); err == nil {
		transport := &http.Transport{
			DialTLSContext:         func(context.Context, string, string) (net.Conn, error) { return secure, nil },
			Protocols:              onlyHTTP2(),
			HTTP2:                  &http.HTTP2Config{MaxReadFrameSize: frameSize},
			DisableCompression:     true,
			MaxResponseHeaderBytes: maxHeader,
		}
		c.client, err = transport.NewClientConn(ctx, "https", address)
	}
	if err != nil {
		_ = raw.Close()
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return c, nil
}

// replica returns the route to another replica of this member.
func (m *Mesh) replica(address string) *route {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.replicas[address]
	if r == nil {
		r = m.newRoute(m.name, address, m.dialDirect)
		m.replicas[address] = r
	}
	r.primary.touch() // This keeps closeIdle from closing the route before the caller uses it.
	return r
}

func (m *Mesh) routes() []*route {
	m.mu.RLock()
	defer m.mu.RUnlock()
	all := slices.Collect(maps.Values(m.replicas))
	for _, p := range m.peers {
		all = append(all, p.route.Load())
	}
	return all
}

func (m *Mesh) closeIdle() {
	for _, r := range m.routes() {
		if r.bulk.idle() {
			r.bulk.drainCurrent()
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for address, r := range m.replicas {
		if r.primary.idle() && r.bulk.idle() {
			r.close()
			delete(m.replicas, address)
		}
	}
}
