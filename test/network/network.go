// Package network is a network that can be partitioned without root.
//
// Traffic passes through a Service, which stands in for a Kubernetes Service or
// a load balancer, and may reach it through a SOCKS5 Proxy, which tells who
// sent it. Both ends are named by an Endpoint, and a Cut drops the traffic
// between endpoints. As in a real partition nothing is reset: connections
// stall, and carry on if they are still open when the cut heals.
package network

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
)

// Endpoint names an end of a connection: a member, as "eu", or a part of one,
// as "eu/baton-0". In a Cut, a member stands for all its parts.
type Endpoint string

// Outside stands, in a Cut, for everything outside the member at the other end.
const Outside Endpoint = "*"

func (e Endpoint) member() Endpoint {
	member, _, _ := strings.Cut(string(e), "/")
	return Endpoint(member)
}

// covers reports whether e names end, in a connection between end and peer.
func (e Endpoint) covers(end, peer Endpoint) bool {
	return e == end || e == end.member() || e == Outside && end.member() != peer.member()
}

// Loss says what a Cut loses.
type Loss int

// The kinds of loss.
const (
	// BothWays loses everything between From and To.
	BothWays Loss = iota
	// OneWay loses what From sends to To. Open connections still carry what To
	// sends, and no new one opens either way, as a handshake needs both.
	OneWay
	// Dials loses the connections that From opens to To, as a firewall would.
	// Those that To opens work.
	Dials
)

// Cut silently drops traffic between two endpoints.
type Cut struct {
	From, To Endpoint
	Loss     Loss
}

// loses reports whether the cut loses what src sends to dst, on a connection that dialer opened.
func (c *Cut) loses(src, dst, dialer Endpoint) bool {
	outbound := c.From.covers(src, dst) && c.To.covers(dst, src)
	inbound := c.From.covers(dst, src) && c.To.covers(src, dst)
	switch c.Loss {
	case OneWay:
		return outbound
	case Dials:
		return outbound && dialer == src || inbound && dialer == dst
	default:
		return outbound || inbound
	}
}

// Network holds the cuts, and the Services that proxies can reach.
type Network struct {
	ctx   context.Context // ends at Close
	close context.CancelFunc

	mu       sync.Mutex // guards the rest
	cuts     []*Cut
	healed   chan struct{} // closed and replaced when a cut goes
	services map[string]*Service
	path     Path
}

// New returns a network with no cuts.
func New() *Network {
	ctx, cancel := context.WithCancel(context.Background())
	return &Network{ctx: ctx, close: cancel, healed: make(chan struct{}), services: map[string]*Service{}}
}

// Close closes every listener and connection.
func (n *Network) Close() { n.close() }

// Add puts a cut in place until heal is called, which may be done more than once.
func (n *Network) Add(cut Cut) (heal func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts = append(n.cuts, &cut)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.cuts = slices.DeleteFunc(n.cuts, func(c *Cut) bool { return c == &cut })
		close(n.healed)
		n.healed = make(chan struct{})
	}
}

// Isolated reports whether a cut separates e from everything outside its member.
func (n *Network) Isolated(e Endpoint) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.ContainsFunc(n.cuts, func(c *Cut) bool { return *c == Cut{From: e, To: Outside} })
}

// awaitPassable blocks while what src sends to dst is lost. It returns false if the network closes first.
func (n *Network) awaitPassable(src, dst, dialer Endpoint) bool {
	for {
		n.mu.Lock()
		lost := slices.ContainsFunc(n.cuts, func(c *Cut) bool { return c.loses(src, dst, dialer) })
		healed := n.healed
		n.mu.Unlock()
		if !lost {
			return true
		}
		select {
		case <-healed:
		case <-n.ctx.Done():
			return false
		}
	}
}

// dial connects to a backend once packets pass both ways.
func (n *Network) dial(from Endpoint, to Backend) (net.Conn, error) {
	if !n.awaitPassable(from, to.Endpoint, from) || !n.awaitPassable(to.Endpoint, from, from) {
		return nil, net.ErrClosed
	}
	return new(net.Dialer).DialContext(n.ctx, "tcp", to.Addr)
}

// splice carries bytes both ways until both sides are done.
func (n *Network) splice(client, server net.Conn, from, to Endpoint) {
	defer server.Close()
	defer context.AfterFunc(n.ctx, func() { server.Close() })()
	var both sync.WaitGroup
	both.Go(func() { forward(server, client, func() bool { return n.awaitPassable(from, to, from) }) })
	both.Go(func() { forward(client, server, func() bool { return n.awaitPassable(to, from, from) }) })
	both.Wait()
}

// forward copies src to dst while pass allows. It also holds back the end of the stream, so that no close crosses a cut.
func forward(dst, src net.Conn, pass func() bool) {
	buffer := make([]byte, 32<<10)
	for {
		size, err := src.Read(buffer)
		if !pass() {
			return
		}
		if _, err := dst.Write(buffer[:size]); err != nil {
			return // The other direction finds dst broken, and tells src when it may.
		}
		if tcp, ok := dst.(*net.TCPConn); ok && errors.Is(err, io.EOF) {
			_ = tcp.CloseWrite() // It fails only if dst is gone already.
			return
		}
		if err != nil {
			dst.Close()
			return
		}
	}
}

// listen serves each connection until the listener or the network closes.
func (n *Network) listen(addr string, serve func(net.Conn)) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(n.ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(n.ctx, func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				defer context.AfterFunc(n.ctx, func() { conn.Close() })()
				serve(conn)
			}()
		}
	}()
	return listener, nil
}

// Context ends when the network closes.
func (n *Network) Context() context.Context { return n.ctx }
