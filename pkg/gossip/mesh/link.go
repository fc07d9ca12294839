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
	// redialGap is the least time between two dials.
	redialGap = 100 * time.Millisecond
	// hedgeGap is how long a dial has before another starts beside it. A slow network gets the
	// whole dialTimeout, and yet a dial that fell into a black hole is not waited for after a heal.
	hedgeGap = 500 * time.Millisecond
	// maxRequests is how many requests a link holds, sent or waiting for a connection.
	maxRequests = 512
)

var (
	errClosed = errors.New("the address is no longer in use")
	// In TLS 1.3 the client's handshake ends before the server has checked its certificate.
	errTurnedAway = errors.New("the other end hung up after the handshake: its fleet may lack this member or its CA")
	errBusy       = fmt.Errorf("%d requests are already waiting", maxRequests)
)

// strain is the factor, from 1 to 10, by which links are more patient with all but calls. When many
// are in trouble at once the cause is likely here, such as a lack of CPU, and replacing them all
// eagerly would add handshakes until none could finish.
func (m *Mesh) strain() int { return min(max(int(m.troubled.Load())/4, 1), 10) }

// A link keeps one working connection to an address. It dials only while a request waits, and
// never sends a request twice.
type link struct {
	ctx     context.Context
	mesh    *Mesh
	connect func(context.Context) (*conn, error)

	mu       sync.Mutex // also guards the link's conns
	current  *conn      // takes new requests; nil if there is none
	open     map[*conn]bool
	changed  chan struct{} // closed and replaced when waiting requests should look again
	requests int
	used     time.Time
	dials    int // started so far, which numbers them
	dialing  int
	dialed   time.Time
	failed   int // the latest dial that failed
	dialErr  error
}

func newLink(ctx context.Context, m *Mesh, connect func(context.Context) (*conn, error)) *link {
	l := &link{ctx: ctx, mesh: m, connect: connect, open: map[*conn]bool{}, changed: make(chan struct{})}
	context.AfterFunc(ctx, func() { l.closeIf(func([]*x509.Certificate) bool { return true }) })
	return l
}

// do sends one request. It waits for a connection no longer than patience.
func (l *link) do(ctx context.Context, req request, patience time.Duration) (reply, *conn, error) {
	c, err := l.acquire(ctx, req.urgent(), patience)
	if err != nil {
		return reply{}, nil, err
	}
	defer l.release(c)
	rep, err := c.exchange(ctx, req)
	return rep, c, err
}

func (l *link) acquire(ctx context.Context, urgent bool, patience time.Duration) (_ *conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.requests >= maxRequests {
		l.mesh.metrics.drop(queueRequests)
		return nil, errBusy
	}
	l.requests++
	defer func() {
		if err != nil {
			l.requests--
		}
	}()
	// A dial that started before this request says nothing of the network as it is now.
	earlier, deadline := l.dials, time.Now().Add(patience)
	for {
		switch {
		case l.ctx.Err() != nil:
			return nil, errClosed
		case ctx.Err() != nil:
			return nil, fmt.Errorf("no connection: %w", ctx.Err())
		case l.usable():
			l.current.use(urgent)
			return l.current, nil
		case l.failed > earlier:
			return nil, l.dialErr
		case !time.Now().Before(deadline):
			return nil, fmt.Errorf("no connection within %s", patience)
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
	l.used = time.Now()
	if c.users--; c.users == 0 && c != l.current {
		c.close()
	}
}

// usable reports whether the current connection can take a request. It needs l.mu.
func (l *link) usable() bool {
	c := l.current
	if c == nil {
		return false
	}
	if t := l.mesh.trust.Load(); t != c.trust {
		if _, refused := t.prove(c.chain); refused != nil {
			c.close()
		} else if c.trust = t; l.mesh.outdated(c.own) {
			l.retire(c)
		}
	}
	if c.client.Err() != nil {
		if c.close(); c.replies == 0 && c.dial > l.failed {
			l.failed, l.dialErr = c.dial, errTurnedAway
		}
	}
	return c == l.current && !c.stalled
}

// dialIfDue returns how long it is until the next dial is due. It needs l.mu.
func (l *link) dialIfDue(urgent bool) time.Duration {
	hedge := hedgeGap
	if !urgent {
		hedge *= time.Duration(l.mesh.strain())
	}
	wait := redialGap - time.Since(l.dialed)
	if l.dialing > 0 {
		wait = hedge - time.Since(l.dialed)
	} else if l.current != nil {
		wait = max(wait, hedge-hedgeGap-time.Since(l.current.stalledAt))
	}
	if wait > 0 {
		return wait
	}
	if l.dialing == 0 {
		l.mesh.troubled.Add(1)
	}
	l.dials, l.dialing, l.dialed = l.dials+1, l.dialing+1, time.Now()
	go l.dial(l.dials)
	return hedgeGap
}

func (l *link) dial(number int) {
	ctx, cancel := context.WithTimeout(l.ctx, time.Duration(l.mesh.strain())*dialTimeout)
	defer cancel()
	c, err := l.connect(ctx)

	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.wake()
	if l.dialing--; l.dialing == 0 {
		l.mesh.troubled.Add(-1)
	}
	if err != nil {
		if number > l.failed {
			l.failed, l.dialErr = number, err
		}
		return
	}
	c.link, c.dial, l.open[c] = l, number, true
	if l.ctx.Err() != nil || l.usable() {
		c.close()
		return
	}
	if l.current != nil {
		l.retire(l.current)
	}
	l.current = c
}

// retire lets a connection finish its requests, and gives it no more. It needs l.mu.
func (l *link) retire(c *conn) {
	if l.current == c {
		l.current = nil
	}
	if c.users == 0 {
		c.close()
	}
}

// wake needs l.mu.
func (l *link) wake() {
	close(l.changed)
	l.changed = make(chan struct{})
}

// hangUp makes the next request dial.
func (l *link) hangUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != nil {
		l.retire(l.current)
	}
}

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
	l.used = time.Now()
}

func (l *link) idle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.requests == 0 && time.Since(l.used) > idleTime
}
