package meshtest

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Faults are what a [Proxy] does to its connections.
type Faults struct {
	// Cut swallows every byte, and even a close. A connection that it has touched stays silent
	// for good, as when a NAT has forgotten it: only a new one works after a heal.
	Cut bool
	// CutAfter, if not 0, cuts each connection that carries more bytes than this one way.
	CutAfter int
	// Delay is added in each direction.
	Delay time.Duration
	// Loss is the chance that a chunk, and all behind it, waits for TCP to send it again.
	Loss float64
}

// Proxy is a TCP load balancer on loopback, which takes its targets in turn.
type Proxy struct {
	listener net.Listener
	ctx      context.Context
	stop     context.CancelFunc
	bytes    atomic.Int64
	accepted atomic.Int64
	epoch    atomic.Int64 // connections from an earlier one are cut

	mu      sync.Mutex
	targets []string
	next    int
	faults  Faults
}

// NewProxy starts a proxy. With no targets, it closes whatever it accepts.
func NewProxy(targets ...string) (*Proxy, error) {
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: l, targets: targets}
	p.ctx, p.stop = context.WithCancel(context.Background())
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			p.accepted.Add(1)
			go p.serve(c)
		}
	}()
	return p, nil
}

// Addr returns the address to dial.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Bytes returns how many bytes have got through, in both directions.
func (p *Proxy) Bytes() int64 { return p.bytes.Load() }

// Accepted returns how many connections have been made to the proxy.
func (p *Proxy) Accepted() int64 { return p.accepted.Load() }

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	p.stop()
	_ = p.listener.Close()
}

// SetTargets applies to new connections, starting with the first target.
func (p *Proxy) SetTargets(targets ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.targets, p.next = targets, 0
}

// SetFaults replaces the faults. The zero value heals.
func (p *Proxy) SetFaults(f Faults) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.faults = f; f.Cut {
		p.CutOpen()
	}
}

// CutOpen cuts the connections that are open now, and lets new ones through.
func (p *Proxy) CutOpen() { p.epoch.Add(1) }

func (p *Proxy) serve(client net.Conn) {
	p.mu.Lock()
	f := &flow{proxy: p, epoch: p.epoch.Load()}
	f.cut.Store(p.faults.Cut)
	target := ""
	if len(p.targets) > 0 {
		target = p.targets[p.next%len(p.targets)]
		p.next++
	}
	p.mu.Unlock()

	if f.isCut() {
		f.pipe(client, nil)
		return
	}
	server, err := new(net.Dialer).DialContext(p.ctx, "tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	go f.pipe(server, client)
	f.pipe(client, server)
}

type flow struct {
	proxy *Proxy
	epoch int64
	cut   atomic.Bool
}

func (f *flow) isCut() bool { return f.cut.Load() || f.epoch != f.proxy.epoch.Load() }

func (f *flow) pipe(from, to net.Conn) {
	defer context.AfterFunc(f.proxy.ctx, func() { _ = from.Close() })()
	defer func() { _ = from.Close() }()

	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 64)
	defer close(chunks)
	go func() {
		for c := range chunks {
			if time.Sleep(time.Until(c.due)); !f.isCut() {
				n, _ := to.Write(c.data)
				f.proxy.bytes.Add(int64(n))
			}
		}
		if !f.isCut() {
			_ = to.Close()
		}
	}()

	buf := make([]byte, 32<<10)
	for total := 0; ; {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		f.proxy.mu.Lock()
		faults := f.proxy.faults
		f.proxy.mu.Unlock()
		if total += n; faults.CutAfter > 0 && total > faults.CutAfter {
			f.cut.Store(true)
		}
		delay := faults.Delay
		if rand.Float64() < faults.Loss { //nolint:gosec // Not a secret.
			delay += 2*faults.Delay + 200*time.Millisecond // Linux's first retransmission timeout
		}
		chunks <- chunk{append([]byte{}, buf[:n]...), time.Now().Add(delay)}
	}
}
