package network

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Memory is a network inside one process, for fleets whose connections would
// outnumber the files that it may open. The zero Memory is ready to use.
type Memory struct{ hosts sync.Map }

// Host is one address of a Memory, and its listener.
type Host struct {
	// Received counts the bytes of all its connections.
	Received atomic.Int64

	memory   *Memory
	address  string
	incoming chan net.Conn
	closed   chan struct{}
	close    sync.Once
}

// Host adds an address.
func (m *Memory) Host(address string) *Host {
	h := &Host{memory: m, address: address, incoming: make(chan net.Conn), closed: make(chan struct{})}
	m.hosts.Store(address, h)
	return h
}

var errRefused = errors.New("connection refused")

// Dial connects to another host, within 200 ms. What is then sent takes no time.
func (h *Host) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	found, _ := h.memory.hosts.Load(address)
	to, ok := found.(*Host)
	if !ok {
		return nil, errRefused
	}
	time.Sleep(rand.N(200 * time.Millisecond).Truncate(10 * time.Millisecond)) // The delay is there so that a fleet's handshakes are not all in memory at once.
	client, server := net.Pipe()
	select {
	case to.incoming <- counted{server, &to.Received}:
		return counted{client, &h.Received}, nil
	case <-to.closed:
		return nil, errRefused
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Accept implements net.Listener.
func (h *Host) Accept() (net.Conn, error) {
	select {
	case conn := <-h.incoming:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (h *Host) Close() error {
	h.close.Do(func() { close(h.closed) })
	return nil
}

// Addr implements net.Listener.
func (h *Host) Addr() net.Addr { return &net.UnixAddr{Net: "memory", Name: h.address} }

type counted struct {
	net.Conn
	received *atomic.Int64
}

func (c counted) Read(p []byte) (int, error) {
	size, err := c.Conn.Read(p)
	c.received.Add(int64(size))
	return size, err
}
