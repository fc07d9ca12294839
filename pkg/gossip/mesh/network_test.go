package mesh

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// A network carries the connections of one test.
type network interface {
	// listen listens at address, or at a new address if that is empty.
	listen(address string) (net.Listener, error)
	dial(ctx context.Context, network, address string) (net.Conn, error)
}

// loopback is real TCP.
type loopback struct{}

func (loopback) listen(address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(context.Background(), "tcp", cmp.Or(address, "127.0.0.1:0"))
}

func (loopback) dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}

// memoryNetwork is a network for a synctest bubble. Unlike with net.Pipe, a write never blocks: TLS and
// HTTP/2 write while they hold a mutex, and a goroutine that waits for a mutex stops the bubble's clock.
type memoryNetwork struct {
	mu        sync.Mutex
	listeners map[string]*memoryListener
}

func (n *memoryNetwork) listen(address string) (net.Listener, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &memoryListener{address: cmp.Or(address, fmt.Sprintf("host-%d.test:7946", len(n.listeners))), incoming: make(chan net.Conn)}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	n.listeners[l.address] = l
	return l, nil
}

var errConnectionRefused = errors.New("connection refused")

func (n *memoryNetwork) dial(ctx context.Context, _, address string) (net.Conn, error) {
	time.Sleep(time.Millisecond) // Sessions are ordered by their start, so the clock must move between them.
	n.mu.Lock()
	l := n.listeners[address]
	n.mu.Unlock()
	if l == nil {
		return nil, errConnectionRefused
	}
	changed := sync.NewCond(new(sync.Mutex))
	client, server := &memoryConn{changed: changed}, &memoryConn{changed: changed}
	client.peer, server.peer = server, client
	select {
	case l.incoming <- server:
		return client, nil
	case <-l.ctx.Done():
		return nil, errConnectionRefused
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type memoryListener struct {
	address  string
	incoming chan net.Conn
	ctx      context.Context
	cancel   context.CancelFunc
}

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.incoming:
		return c, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error   { l.cancel(); return nil }
func (l *memoryListener) Addr() net.Addr { return memberAddr(l.address) }

// A memoryConn is one end of a connection. It ignores deadlines.
type memoryConn struct {
	changed *sync.Cond // its lock guards both ends
	peer    *memoryConn
	unread  bytes.Buffer
	closed  bool
}

func (c *memoryConn) Read(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for c.unread.Len() == 0 && !c.closed && !c.peer.closed {
		c.changed.Wait()
	}
	if c.closed {
		return 0, net.ErrClosed
	}
	return c.unread.Read(p)
}

func (c *memoryConn) Write(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	c.changed.Broadcast()
	return c.peer.unread.Write(p)
}

func (c *memoryConn) Close() error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	c.closed = true
	c.changed.Broadcast()
	return nil
}

// SetDeadline only reports whether the connection is closed.
func (c *memoryConn) SetDeadline(time.Time) error {
	_, err := c.Write(nil)
	return err
}

func (c *memoryConn) SetReadDeadline(time.Time) error  { return nil }
func (c *memoryConn) SetWriteDeadline(time.Time) error { return nil }
func (c *memoryConn) LocalAddr() net.Addr              { return memberAddr("local") }
func (c *memoryConn) RemoteAddr() net.Addr             { return memberAddr("remote") }
