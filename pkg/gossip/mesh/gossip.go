package mesh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

const (
	maxPackets    = 32 // on their way to one peer
	packetTimeout = 3 * time.Second
	joinTimeout   = 5 * time.Second
	// forgetTime is how long memberlist remembers the dead. It can be short, as greet finds them again.
	forgetTime = 3 * time.Second
)

// nowhere is the address that every member advertises. Nothing dials it, since the transport goes
// by name, and as it never changes a new speaker or a new IP is no conflict to memberlist.
var nowhere = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}

// gossip runs one session's memberlist, and is its transport and its delegates.
type gossip struct {
	session *session
	list    *memberlist.Memberlist
	packets chan *memberlist.Packet
	streams chan net.Conn
	joins   chan struct{} // one token for each Join under way

	mu       sync.Mutex
	listed   map[string]bool
	unlisted map[string]time.Time
}

var _ memberlist.NodeAwareTransport = (*gossip)(nil)

func startGossip(s *session) *gossip {
	g := &gossip{
		session: s, packets: make(chan *memberlist.Packet, 1024), streams: make(chan net.Conn), joins: make(chan struct{}, 2),
		listed: map[string]bool{}, unlisted: map[string]time.Time{},
	}
	c := memberlist.DefaultLANConfig()
	c.Name, c.RequireNodeNames = s.mesh.name, true
	c.Transport, c.Events, c.Alive = g, g, g
	c.Logger = log.New(libraryLog{s.mesh.log}, "", 0)
	// After a direct probe times out, an indirect one has time for two round trips of 200 ms.
	c.ProbeInterval, c.ProbeTimeout = 750*time.Millisecond, 300*time.Millisecond
	c.SuspicionMult, c.SuspicionMaxTimeoutMult, c.AwarenessMaxMultiplier = 3, 1, 2
	c.GossipInterval, c.GossipToTheDeadTime = 200*time.Millisecond, forgetTime
	c.TCPTimeout = joinTimeout
	c.DisableTcpPings = true // packets already go by TCP
	c.EnableCompression = false

	var err error
	if g.list, err = memberlist.Create(c); err != nil {
		panic(fmt.Sprintf("memberlist refused a constant configuration: %v", err))
	}
	// No Leave: the member lives on in its other replica.
	context.AfterFunc(s.ctx, func() { _ = g.list.Shutdown() })
	return g
}

func (g *gossip) listing(member string) (listed bool, unlisted time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.listed[member], g.unlisted[member]
}

// join trades member lists with a member that is not listed. Few run at once, since one is
// usually enough to list everybody; a member that is passed over is greeted again.
func (g *gossip) join(member string) {
	if listed, _ := g.listing(member); listed {
		return
	}
	select {
	case g.joins <- struct{}{}:
		_, _ = g.list.Join([]string{member + "/" + nowhere.String()}) // memberlist logs why it failed
		<-g.joins
	default:
	}
}

func (g *gossip) NotifyJoin(n *memberlist.Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.listed[n.Name] = true
	g.session.review.raise()
}

func (g *gossip) NotifyLeave(n *memberlist.Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.listed[n.Name], g.unlisted[n.Name] = false, time.Now()
	g.session.review.raise()
}

func (g *gossip) NotifyUpdate(*memberlist.Node) {}

// NotifyAlive keeps out the members of a peer's fleet that are not in this one's.
func (g *gossip) NotifyAlive(n *memberlist.Node) error {
	if n.Name != g.session.mesh.name && g.session.remote(n.Name) == nil {
		return errors.New("not in the fleet")
	}
	return nil
}

func (g *gossip) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return nowhere.IP, nowhere.Port, nil
}

func (g *gossip) PacketCh() <-chan *memberlist.Packet { return g.packets }
func (g *gossip) StreamCh() <-chan net.Conn           { return g.streams }
func (g *gossip) Shutdown() error                     { return nil }

func (g *gossip) WriteTo([]byte, string) (time.Time, error) {
	return time.Time{}, errors.ErrUnsupported
}

func (g *gossip) DialTimeout(string, time.Duration) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}

// WriteToAddress never blocks. Like UDP, it drops what it cannot send and reports no error.
func (g *gossip) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	m, r := g.session.mesh, g.session.remote(to.Name)
	if r == nil {
		return time.Now(), nil
	}
	select {
	case r.packets <- struct{}{}:
		req := request{path: pathPacket, body: [][]byte{bytes.Clone(packet)}}
		go func() {
			ctx, cancel := context.WithTimeout(r.ctx, packetTimeout)
			defer cancel()
			_, _ = m.send(ctx, r, r.peer, req)
			<-r.packets
		}()
	default:
		m.metrics.drop(queuePacketsOut)
	}
	return time.Now(), nil
}

func (g *gossip) receivePacket(from string, packet []byte) {
	select {
	case g.packets <- &memberlist.Packet{Buf: packet, From: memberAddr(from), Timestamp: time.Now()}:
	default:
		g.session.mesh.metrics.drop(queuePacketsIn)
	}
}

func (g *gossip) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	r := g.session.remote(to.Name)
	if r == nil {
		return nil, fmt.Errorf("%q is not in the fleet", to.Name)
	}
	s := &stream{member: to.Name, closed: make(signal, 1)}
	s.in = sync.OnceValues(func() (io.Reader, error) {
		ctx, cancel := context.WithTimeout(r.ctx, timeout)
		defer cancel()
		rep, err := g.session.mesh.send(ctx, r, r.peer, request{path: pathJoin, body: [][]byte{s.out.Bytes()}})
		if err != nil {
			return nil, err
		}
		return bytes.NewReader(rep.body), rep.err()
	})
	return s, nil
}

func (g *gossip) receiveJoin(ctx context.Context, from string, body []byte) ([]byte, error) {
	in := bytes.NewReader(body)
	s := &stream{member: from, closed: make(signal, 1), in: func() (io.Reader, error) { return in, nil }}
	select {
	case g.streams <- s:
		<-s.closed // memberlist has nothing to wait for, and always closes
		return s.out.Bytes(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// A stream shows one request and its reply to memberlist as a connection. That is enough, since on
// a stream each side writes once, and the side that dialled writes first.
type stream struct {
	member string
	in     func() (io.Reader, error)
	out    bytes.Buffer
	closed signal
}

func (s *stream) Read(p []byte) (int, error) {
	in, err := s.in()
	if err != nil {
		return 0, err
	}
	return in.Read(p)
}

func (s *stream) Write(p []byte) (int, error)      { return s.out.Write(p) }
func (s *stream) Close() error                     { s.closed.raise(); return nil }
func (s *stream) LocalAddr() net.Addr              { return nowhere }
func (s *stream) RemoteAddr() net.Addr             { return memberAddr(s.member) }
func (s *stream) SetDeadline(time.Time) error      { return nil }
func (s *stream) SetReadDeadline(time.Time) error  { return nil }
func (s *stream) SetWriteDeadline(time.Time) error { return nil }

type memberAddr string

func (memberAddr) Network() string  { return "mesh" }
func (a memberAddr) String() string { return string(a) }
