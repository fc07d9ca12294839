package mesh

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	dialTimeout = 5 * time.Second
	// redialInterval is the least time between two dials.
	redialInterval = 100 * time.Millisecond
	// hedgeDelay is how long a dial runs before another starts in parallel. A slow network still gets the
	// whole dialTimeout, but once a partition heals, no request waits for a dial whose packets were dropped.
	hedgeDelay = 500 * time.Millisecond
	// maxRequests is how many requests a link holds, sent or waiting for a connection.
	maxRequests = 512
)

var (
	errClosed = errors.New("the address is no longer in use")
	// In TLS 1.3 the client's handshake ends before the server has checked its certificate.
	errRejected = errors.New("the other end hung up after the handshake: its fleet may lack this member or its CA")
	errBusy     = fmt.Errorf("%d requests are already waiting", maxRequests)
)

// slowdown is the factor, from 1 to 10, that lengthens the timeouts of everything but calls. When many links
// have trouble at once, the cause is probably local, such as a lack of CPU. Replacing them all promptly would
// then add handshakes until none could finish.
func (m *Mesh) slowdown() int { return min(max(int(m.troubledLinks.Load())/4, 1), 10) }

// A link keeps one working connection to an address. It dials only while a request waits, and
// never sends a request twice.
type link struct {
	ctx     context.Context
	mesh    *Mesh
	connect func(context.Context) (*conn, error)

	mu         sync.Mutex // also guards the link's conns
	current    *conn      // takes new requests; nil if there is none
	open       map[*conn]bool
	changed    chan struct{} // closed and replaced to wake the requests that wait for a connection
	requests   int
	lastUsed   time.Time
	dials      int // how many dials have started; each dial's number is this count
	dialing    int
	lastDialAt time.Time
	failedDial int // the number of the latest dial that failed
	dialErr    error
}

func newLink(ctx context.Context, m *Mesh, connect func(context.Context) (*conn, error)) *link {
	l := &link{ctx: ctx, mesh: m, connect: connect, open: map[*conn]bool{}, changed: make(chan struct{})}
	context.AfterFunc(ctx, func() { l.closeIf(func([]*x509.Certificate) bool { return true }) })
	return l
}

// do sends one request. It waits for a connection no longer than timeout.
func (l *link) do(ctx context.Context, req request, timeout time.Duration) (reply, *conn, error) {
	c, err := l.acquire(ctx, req.urgent(), timeout)
	if err != nil {
		return reply{}, nil, err
	}
	defer l.release(c)
	rep, err := c.exchange(ctx, req)
	return rep, c, err
}

// acquire returns a usable connection, dialling if necessary. The caller must release it.
func (l *link) acquire(ctx context.Context, urgent bool, timeout time.Duration) (_ *conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.requests >= maxRequests {
		l.mesh.dropped.WithLabelValues(queueRequests).Inc()
		return nil, errBusy
	}
	l.requests++
	defer func() {
		if err != nil {
			l.requests--
		}
	}()
	// The failure of a dial that started before this request says nothing about the network now.
	earlier, deadline := l.dials, time.Now().Add(timeout)
	for {
		switch {
		case l.ctx.Err() != nil:
			return nil, errClosed
		case ctx.Err() != nil:
			return nil, fmt.Errorf("no connection: %w", ctx.Err())
		case l.usable():
			l.current.use(urgent)
			return l.current, nil
		case l.failedDial > earlier:
			return nil, l.dialErr
		case !time.Now().Before(deadline):
			return nil, fmt.Errorf("no connection within %s", timeout)
		}
		wait, changed := min(l.dialIfDue(urgent), time.Until(deadline)), l.changed
		l.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
		l.mu.Lock()
	}
}

func (l *link) release(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.requests--
	l.lastUsed = time.Now()
	if c.users--; c.users == 0 && c != l.current {
		c.close()
	}
}

// usable reports whether the current connection can take a request. The caller holds l.mu.
func (l *link) usable() bool {
	c := l.current
	if c == nil {
		return false
	}
	if t := l.mesh.trustStore.Load(); t != c.trustStore {
		if _, refused := t.authenticate(c.chain); refused != nil {
			c.close()
		} else if c.trustStore = t; l.mesh.outdated(c.own) {
			l.drain(c)
		}
	}
	if c.client.Err() != nil {
		if c.close(); c.replies == 0 && c.dial > l.failedDial {
			l.failedDial, l.dialErr = c.dial, errRejected
		}
	}
	return c == l.current && !c.stalled
}

// dialIfDue starts a dial if one is due, and returns the time until the next. The caller holds l.mu.
func (l *link) dialIfDue(urgent bool) time.Duration {
	hedge := hedgeDelay
	if !urgent {
		hedge *= time.Duration(l.mesh.slowdown())
	}
	wait := redialInterval - time.Since(l.lastDialAt)
	if l.dialing > 0 {
		wait = hedge - time.Since(l.lastDialAt)
	} else if l.current != nil {
		wait = max(wait, hedge-hedgeDelay-time.Since(l.current.stalledAt))
	}
	if wait > 0 {
		return wait
	}
	if l.dialing == 0 {
		l.mesh.troubledLinks.Add(1)
	}
	l.dials, l.dialing, l.lastDialAt = l.dials+1, l.dialing+1, time.Now()
	go l.dial(l.dials)
	return hedgeDelay
}

func (l *link) dial(number int) {
	ctx, cancel := context.WithTimeout(l.ctx, time.Duration(l.mesh.slowdown())*dialTimeout)
	defer cancel()
	c, err := l.connect(ctx)

	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.wake()
	if l.dialing--; l.dialing == 0 {
		l.mesh.troubledLinks.Add(-1)
	}
	if err != nil {
		if number > l.failedDial {
			l.failedDial, l.dialErr = number, err
		}
		return
	}
	c.link, c.dial, l.open[c] = l, number, true
	if l.ctx.Err() != nil || l.usable() {
		c.close()
		return
	}
	if l.current != nil {
		l.drain(l.current)
	}
	l.current = c
}

// drain lets a connection finish its requests, and gives it no new ones. The caller holds l.mu.
func (l *link) drain(c *conn) {
	if l.current == c {
		l.current = nil
	}
	if c.users == 0 {
		c.close()
	}
}

// wake makes the waiting requests check the link again. The caller holds l.mu.
func (l *link) wake() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// drainCurrent makes the next request dial a new connection.
func (l *link) drainCurrent() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil {
		l.drain(l.current)
	}
}

// closeIf closes each connection whose peer's certificate is bad. Checking a certificate is slow, so it
// happens outside the lock.
func (l *link) closeIf(bad func(chain []*x509.Certificate) bool) {
	l.mu.Lock()
	open := slices.Collect(maps.Keys(l.open))
	l.mu.Unlock()
	open = slices.DeleteFunc(open, func(c *conn) bool { return !bad(c.chain) })

	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range open {
		c.close()
	}
	l.wake()
}

func (l *link) touch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastUsed = time.Now()
}

func (l *link) idle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.requests == 0 && time.Since(l.lastUsed) > idleTimeout
}
