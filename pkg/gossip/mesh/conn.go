package mesh

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/baton-k8s/baton/pkg/identity"
)

// A connection with a reply outstanding is checked every monitorTick. Silence is counted in ticks, so that a
// pause of this process is not blamed on the peer.
const (
	monitorTick = 250 * time.Millisecond
	// After pingTicks with no reply, a ping tells a slow handler from a dead connection.
	pingTicks = 2
	// After stallTicks with no reply, new requests wait for a reply or for a new connection.
	stallTicks = 4
	// After deadTicks without a single byte, the connection is closed.
	deadTicks = 10
)

var errSilent = fmt.Errorf("the connection was silent for %s", deadTicks*monitorTick)

// A countingConn counts its reads, which show that a long transfer is making progress.
type countingConn struct {
	net.Conn
	reads atomic.Uint64
}

func (s *countingConn) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.reads.Add(1)
	return n, err
}

// A conn is one outgoing connection.
type conn struct {
	link   *link
	dial   int // the number of the dial that made it
	socket *countingConn
	client *http.ClientConn
	own    *identity.Identity  // the certificate that this end presented
	chain  []*x509.Certificate // the certificate that the other end presented

	// link.mu guards the fields below.
	trustStore   *trustStore // the latest trust store that accepted chain
	users        int
	replies      uint64
	replyOverdue bool // a request was abandoned, and nothing has been answered since
	urgent       bool // it has carried a call
	stalled      bool
	stalledAt    time.Time
	pinging      bool
	monitoring   bool
	silent       bool // it was closed because nothing arrived
}

// slowError marks a request that was abandoned while its connection was answering others. It does not show
// that the peer is unreachable.
type slowError struct{ error }

func (e slowError) Unwrap() error { return e.error }

// exchange makes one request, and updates the connection's health from the outcome.
func (c *conn) exchange(ctx context.Context, req request) (reply, error) {
	l := c.link
	l.mu.Lock()
	before := c.replies
	l.mu.Unlock()

	rep, redial, err := c.roundTrip(ctx, req)

	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err == nil:
		if c.stalled {
			l.wake()
		}
		c.replies, c.replyOverdue, c.stalled = c.replies+1, false, false
		if redial {
			l.drain(c)
		}
	case c.silent:
		err = errSilent
	case ctx.Err() == nil:
		if c.replies == 0 && l.ctx.Err() == nil {
			err = fmt.Errorf("%w: %w", errRejected, err)
		}
		l.drain(c)
	case c.replies != before && !c.stalled:
		c.replyOverdue, err = true, slowError{fmt.Errorf("no reply: %w", ctx.Err())}
	default:
		c.replyOverdue, err = true, fmt.Errorf("no reply: %w", ctx.Err())
		if errors.Is(err, context.DeadlineExceeded) {
			c.stall()
		}
	}
	return rep, err
}

func (c *conn) roundTrip(ctx context.Context, req request) (rep reply, redial bool, err error) {
	target := "https://member" + req.path
	if req.kind != "" {
		target += "?kind=" + url.QueryEscape(req.kind)
	}
	r, err := http.NewRequestWithContext(ctx, http.MethodPost, target, nil)
	if err != nil {
		return reply{}, false, err
	}
	if size := req.size(); size > 0 {
		body := net.Buffers(slices.Clone(req.body))
		r.Body, r.ContentLength = io.NopCloser(&body), int64(size)
	}
	r.Header.Set(headerFrom, req.from)
	req.sessionInfo.write(r.Header)

	resp, err := c.client.RoundTrip(r)
	if err != nil {
		return reply{}, false, err
	}
	defer func() { _ = resp.Body.Close() }()
	rep.status = resp.StatusCode
	if rep.sessionInfo, err = readSessionInfo(resp.Header); err == nil {
		rep.body, err = readBody(resp.Body, resp.ContentLength, MaxCall)
	}
	return rep, resp.Header.Get(headerRedial) != "", err
}

// suspect makes the current connection answer a ping before it takes another request.
func (l *link) suspect() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil {
		l.current.stall()
	}
}

// drain is [link.drain] for callers that do not hold the link's lock.
func (c *conn) drain() {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	c.link.drain(c)
}

// The caller of each method below holds link.mu, except for monitor, which takes the lock itself.

func (c *conn) use(urgent bool) {
	c.urgent = c.urgent || urgent
	c.users++
	c.startMonitor()
}

// stall keeps new requests off the connection until it answers something.
func (c *conn) stall() {
	if !c.stalled {
		c.stalledAt = time.Now()
	}
	c.replyOverdue, c.stalled = true, true
	c.ping()
	c.startMonitor()
}

func (c *conn) ping() {
	if c.pinging {
		return
	}
	c.pinging = true
	go func() {
		c.link.mesh.troubledLinks.Add(1)
		defer c.link.mesh.troubledLinks.Add(-1)
		_, _ = c.exchange(c.link.ctx, request{path: pathPing, from: c.own.Name}) // exchange records the outcome.
		c.link.mu.Lock()
		defer c.link.mu.Unlock()
		c.pinging = false
	}()
}

func (c *conn) close() {
	if c.link.current == c {
		c.link.current = nil
	}
	delete(c.link.open, c)
	// Closing the socket fails the requests in flight. Closing the TLS layer instead could block.
	_ = c.socket.Close()
}

func (c *conn) startMonitor() {
	if !c.monitoring {
		c.monitoring = true
		go c.monitor(c.replies, c.socket.reads.Load())
	}
}

// monitor pings, stalls and finally closes a silent connection. It ends when no reply is outstanding.
func (c *conn) monitor(replies, reads uint64) {
	tick := time.NewTicker(monitorTick)
	defer tick.Stop()
	ticksWithoutReply, ticksWithoutBytes := 0, 0
	for monitoring := true; monitoring; {
		<-tick.C
		c.link.mu.Lock()
		if ticksWithoutReply++; c.replies != replies {
			replies, ticksWithoutReply = c.replies, 0
		}
		if ticksWithoutBytes++; c.socket.reads.Load() != reads {
			reads, ticksWithoutBytes = c.socket.reads.Load(), 0
		}
		switch {
		case !c.link.open[c] || c.users == 0 && !c.replyOverdue:
			monitoring, c.monitoring = false, false
		case ticksWithoutBytes >= deadTicks && (c.urgent || ticksWithoutBytes >= deadTicks*c.link.mesh.slowdown()):
			c.silent = true
			c.close()
		case ticksWithoutReply >= stallTicks:
			c.stall()
		case ticksWithoutReply >= pingTicks:
			c.ping()
		}
		c.link.mu.Unlock()
	}
}
