package mesh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/memberlist"
)

const (
	maxPackets    = 32 // in flight to one peer
	packetTimeout = 3 * time.Second
	joinTimeout   = 5 * time.Second
	// deadRetention is how long memberlist remembers a dead member. It can be short, because
	// peerSession.contact joins the member again.
	deadRetention = 3 * time.Second
	// pushPullType is the first byte of memberlist's list of members, which is all that the mesh's streams carry.
	pushPullType = 6
)

// placeholderAddr is the address that every member advertises. Nothing dials it, since the transport routes
// by name. It never changes, so memberlist sees no conflict in a new leader or a new IP address.
var placeholderAddr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1}

// membership runs memberlist for one session, which is one period in which this replica is its cluster's leader.
// It acts as that memberlist's transport and delegates.
type membership struct {
	session *session
	list    *memberlist.Memberlist
	packets chan *memberlist.Packet
	streams chan net.Conn
	joins   chan struct{} // a semaphore that limits concurrent joins

	mu         sync.Mutex
	listed     map[string]bool
	unlistedAt map[string]time.Time
}

var _ memberlist.NodeAwareTransport = (*membership)(nil)

func startMembership(s *session) *membership {
	m := &membership{
		session: s, packets: make(chan *memberlist.Packet, 1024), streams: make(chan net.Conn), joins: make(chan struct{}, 2),
		listed: map[string]bool{}, unlistedAt: map[string]time.Time{},
	}
	c := memberlist.DefaultLANConfig()
	c.Name, c.RequireNodeNames = s.mesh.name, true
	c.Transport, c.Events, c.Alive = m, m, m
	c.Logger = log.New(libraryLog{s.mesh.log}, "", 0)
	// After a direct probe times out, an indirect one has time for two round trips of 200 ms.
	c.ProbeInterval, c.ProbeTimeout = 750*time.Millisecond, 300*time.Millisecond
	c.SuspicionMult, c.SuspicionMaxTimeoutMult, c.AwarenessMaxMultiplier = 3, 1, 2
	c.GossipInterval, c.GossipToTheDeadTime = 200*time.Millisecond, deadRetention
	c.TCPTimeout = joinTimeout
	c.DisableTcpPings = true // Packets already travel over TCP.
	c.EnableCompression = false

	var err error
	if m.list, err = memberlist.Create(c); err != nil {
		panic(fmt.Sprintf("memberlist refused a constant configuration: %v", err))
	}
	// The memberlist shuts down without leaving, because the cluster's other replica takes over under the same name.
	context.AfterFunc(s.ctx, func() { _ = m.list.Shutdown() })
	return m
}

// status reports whether memberlist has the member as alive or suspect, and when it last declared it dead.
func (m *membership) status(member string) (listed bool, unlistedAt time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.listed[member], m.unlistedAt[member]
}

// join exchanges member lists with a member that memberlist does not list. Only a few joins run at once,
// since one is usually enough to learn of every member. A member that is skipped is contacted again later.
func (m *membership) join(member string) {
	if listed, _ := m.status(member); listed {
		return
	}
	select {
	case m.joins <- struct{}{}:
		_, _ = m.list.Join([]string{member + "/" + placeholderAddr.String()}) // memberlist logs any failure.
		<-m.joins
	default:
	}
}

func (m *membership) NotifyJoin(n *memberlist.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listed[n.Name] = true
	m.session.reviews.Add(n.Name)
}

func (m *membership) NotifyLeave(n *memberlist.Node) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listed[n.Name], m.unlistedAt[n.Name] = false, time.Now()
	m.session.reviews.Add(n.Name)
}

func (m *membership) NotifyUpdate(*memberlist.Node) {}

// NotifyAlive rejects members that are in a peer's fleet but not in this member's.
func (m *membership) NotifyAlive(n *memberlist.Node) error {
	if n.Name != m.session.mesh.name && m.session.peerSession(n.Name) == nil {
		return errors.New("not in the fleet")
	}
	return nil
}

func (m *membership) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return placeholderAddr.IP, placeholderAddr.Port, nil
}

func (m *membership) PacketCh() <-chan *memberlist.Packet { return m.packets }
func (m *membership) StreamCh() <-chan net.Conn           { return m.streams }
func (m *membership) Shutdown() error                     { return nil }

func (m *membership) WriteTo([]byte, string) (time.Time, error) {
	return time.Time{}, errors.ErrUnsupported
}

func (m *membership) DialTimeout(string, time.Duration) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}

// WriteToAddress never blocks. Like UDP, it drops what it cannot send and reports no error.
func (m *membership) WriteToAddress(packet []byte, to memberlist.Address) (time.Time, error) {
	r := m.session.peerSession(to.Name)
	if r == nil {
		return time.Now(), nil
	}
	select {
	case r.packetSlots <- struct{}{}:
		req := request{path: pathPacket, body: [][]byte{bytes.Clone(packet)}}
		go func() {
			ctx, cancel := context.WithTimeout(r.ctx, packetTimeout)
			defer cancel()
			_, _ = m.session.mesh.send(ctx, r, r.peer, req)
			<-r.packetSlots
		}()
	default:
		m.session.mesh.dropped.WithLabelValues(queuePacketsOut).Inc()
	}
	return time.Now(), nil
}

func (m *membership) receivePacket(from string, packet []byte) {
	select {
	case m.packets <- &memberlist.Packet{Buf: packet, From: memberAddr(from), Timestamp: time.Now()}:
	default:
		m.session.mesh.dropped.WithLabelValues(queuePacketsIn).Inc()
	}
}

func (m *membership) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	r := m.session.peerSession(to.Name)
	if r == nil {
		return nil, fmt.Errorf("%q is not in the fleet", to.Name)
	}
	s := &stream{member: to.Name, onClose: func() {}}
	s.in = sync.OnceValues(func() (io.Reader, error) {
		ctx, cancel := context.WithTimeout(r.ctx, timeout)
		defer cancel()
		rep, err := m.session.mesh.send(ctx, r, r.peer, request{path: pathJoin, body: [][]byte{s.out.Bytes()}})
		if err != nil {
			return nil, err
		}
		return bytes.NewReader(rep.body), cmp.Or(rep.err(), checkJoin(rep.body))
	})
	return s, nil
}

func (m *membership) receiveJoin(ctx context.Context, from string, body []byte) ([]byte, error) {
	if err := checkJoin(body); err != nil {
		return nil, err
	}
	in, closed := bytes.NewReader(body), make(chan struct{})
	s := &stream{member: from, onClose: sync.OnceFunc(func() { close(closed) }), in: func() (io.Reader, error) { return in, nil }}
	select {
	case m.streams <- s:
		<-closed // memberlist has the whole request, so it always closes the stream promptly.
		return s.out.Bytes(), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// checkJoin checks the header of a join or of its reply, because memberlist allocates whatever that declares
// before it reads on. A list may have members that were removed from the fleet and are not yet forgotten.
func checkJoin(body []byte) error {
	var header struct{ Nodes, UserStateLen int }
	if len(body) == 0 || body[0] != pushPullType || codec.NewDecoderBytes(body[1:], &codec.MsgpackHandle{}).Decode(&header) != nil ||
		header.Nodes > 2*MaxMembers || header.UserStateLen != 0 {
		return fmt.Errorf("the join is not a list of at most %d members", 2*MaxMembers)
	}
	return nil
}

// A stream presents one request and its reply to memberlist as a connection. That is enough, because each
// side of a memberlist stream writes once, and the side that dialled writes first.
type stream struct {
	member  string
	in      func() (io.Reader, error)
	out     bytes.Buffer
	onClose func()
}

func (s *stream) Read(p []byte) (int, error) {
	in, err := s.in()
	if err != nil {
		return 0, err
	}
	return in.Read(p)
}

func (s *stream) Write(p []byte) (int, error)      { return s.out.Write(p) }
func (s *stream) Close() error                     { s.onClose(); return nil }
func (s *stream) LocalAddr() net.Addr              { return placeholderAddr }
func (s *stream) RemoteAddr() net.Addr             { return memberAddr(s.member) }
func (s *stream) SetDeadline(time.Time) error      { return nil }
func (s *stream) SetReadDeadline(time.Time) error  { return nil }
func (s *stream) SetWriteDeadline(time.Time) error { return nil }

type memberAddr string

func (memberAddr) Network() string  { return "mesh" }
func (a memberAddr) String() string { return string(a) }
