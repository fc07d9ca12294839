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

// A connection that owes an answer is looked at every watchTick. Silence is counted in ticks, so
// that a pause of this process is not blamed on the peer.
const (
	watchTick  = 250 * time.Millisecond
	pingTicks  = 2  // with no reply: ping, to tell a slow handler from a dead connection
	stallTicks = 4  // with no reply: new requests wait for one, or for a new connection
	deadTicks  = 10 // with not one byte: close
)

var errSilent = fmt.Errorf("the connection was silent for %s", deadTicks*watchTick)

// A socket counts its reads, which show that a long transfer is moving.
type socket struct {
	net.Conn
	reads atomic.Uint64
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.reads.Add(1)
	return n, err
}

// A conn is one outgoing connection.
type conn struct {
	link   *link
	dial   int // the number of the dial that made it
	socket *socket
	client *http.ClientConn
	own    *identity.Identity  // what this end showed
	chain  []*x509.Certificate // what the other end showed

	// Guarded by link.mu.
	trust     *trust // the latest that accepted chain
	users     int
	replies   uint64
	owed      bool // a request was given up, and nothing has been answered since
	urgent    bool // it has carried a call
	stalled   bool
	stalledAt time.Time
	pinging   bool
	watching  bool
	silent    bool // closed for silence
}

// slowError is a request that was given up on a connection that was answering others.
type slowError struct{ error }

func (e slowError) Unwrap() error { return e.error }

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
		c.replies, c.owed, c.stalled = c.replies+1, false, false
		if redial {
			l.retire(c)
		}
	case c.silent:
		err = errSilent
	case ctx.Err() == nil:
		if c.replies == 0 && l.ctx.Err() == nil {
			err = fmt.Errorf("%w: %w", errTurnedAway, err)
		}
		l.retire(c)
	case c.replies != before && !c.stalled:
		c.owed, err = true, slowError{fmt.Errorf("no reply: %w", ctx.Err())}
	default:
		c.owed, err = true, fmt.Errorf("no reply: %w", ctx.Err())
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
	req.note.write(r.Header)

	resp, err := c.client.RoundTrip(r)
	if err != nil {
		return reply{}, false, err
	}
	defer func() { _ = resp.Body.Close() }()
	rep.status = resp.StatusCode
	if rep.note, err = readNote(resp.Header); err == nil {
		rep.body, err = readBody(resp.Body, resp.ContentLength, MaxCall)
	}
	return rep, resp.Header.Get(headerRedial) != "", err
}

// doubt makes the current connection prove itself before it takes another request.
func (l *link) doubt() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil {
		l.current.stall()
	}
}

// retire is [link.retire] for callers that do not hold the link's lock.
func (c *conn) retire() {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	c.link.retire(c)
}

// The methods from here on need link.mu, except watch, which takes it.

func (c *conn) use(urgent bool) {
	c.urgent = c.urgent || urgent
	c.users++
	c.startWatch()
}

func (c *conn) stall() {
	if !c.stalled {
		c.stalledAt = time.Now()
	}
	c.owed, c.stalled = true, true
	c.ping()
	c.startWatch()
}

func (c *conn) ping() {
	if c.pinging {
		return
	}
	c.pinging = true
	go func() {
		c.link.mesh.troubled.Add(1)
		defer c.link.mesh.troubled.Add(-1)
		_, _ = c.exchange(c.link.ctx, request{path: pathPing, from: c.own.Name}) // exchange acts on the outcome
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
	_ = c.socket.Close() // beneath TLS, whose goodbye could block; it fails the requests in flight
}

func (c *conn) startWatch() {
	if !c.watching {
		c.watching = true
		go c.watch(c.replies, c.socket.reads.Load())
	}
}

func (c *conn) watch(replies, reads uint64) {
	tick := time.NewTicker(watchTick)
	defer tick.Stop()
	unanswered, unheard := 0, 0
	for watching := true; watching; {
		<-tick.C
		c.link.mu.Lock()
		if unanswered++; c.replies != replies {
			replies, unanswered = c.replies, 0
		}
		if unheard++; c.socket.reads.Load() != reads {
			reads, unheard = c.socket.reads.Load(), 0
		}
		switch {
		case !c.link.open[c] || c.users == 0 && !c.owed:
			watching, c.watching = false, false
		case unheard >= deadTicks && (c.urgent || unheard >= deadTicks*c.link.mesh.strain()):
			c.silent = true
			c.close()
		case unanswered >= stallTicks:
			c.stall()
		case unanswered >= pingTicks:
			c.ping()
		}
		c.link.mu.Unlock()
	}
}
