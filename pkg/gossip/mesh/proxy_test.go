package mesh

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// faults are what a faultyProxy does to its connections.
type faults struct {
	// Cut drops every byte, and even a close. A connection that it has affected stays silent for good, as
	// when a NAT has forgotten it, so only new connections work after the fault is lifted.
	Cut bool
	// CutAfter, if not 0, cuts each connection that carries more bytes than this one way.
	CutAfter int
	// Delay is added in each direction.
	Delay time.Duration
	// Loss is the chance that a chunk, and all behind it, waits for TCP to send it again.
	Loss float64
}

// faultyProxy is a load balancer that uses its targets in turn.
type faultyProxy struct {
	network  network
	listener net.Listener
	ctx      context.Context
	stop     context.CancelFunc
	bytes    atomic.Int64
	accepted atomic.Int64
	epoch    atomic.Int64 // connections from an earlier epoch are cut

	mu      sync.Mutex
	targets []string
	next    int
	faults  faults
}

// listenProxy starts a proxy. With no targets, it closes whatever it accepts.
func listenProxy(n network) (*faultyProxy, error) {
	l, err := n.listen("")
	if err != nil {
		return nil, err
	}
	p := &faultyProxy{network: n, listener: l}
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
func (p *faultyProxy) Addr() string { return p.listener.Addr().String() }

// Bytes returns how many bytes have got through, in both directions.
func (p *faultyProxy) Bytes() int64 { return p.bytes.Load() }

// Accepted returns how many connections have been made to the proxy.
func (p *faultyProxy) Accepted() int64 { return p.accepted.Load() }

// Close ends the proxy and its connections.
func (p *faultyProxy) Close() {
	p.stop()
	_ = p.listener.Close()
}

// SetTargets applies to new connections, starting with the first target.
func (p *faultyProxy) SetTargets(targets ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.targets, p.next = targets, 0
}

// SetFaults replaces the current. The zero value heals.
func (p *faultyProxy) SetFaults(f faults) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.faults = f; f.Cut {
		p.CutOpen()
	}
}

// CutOpen cuts the connections that are open now, and lets new ones through.
func (p *faultyProxy) CutOpen() { p.epoch.Add(1) }

func (p *faultyProxy) serve(client net.Conn) {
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
	server, err := p.network.dial(p.ctx, "tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	go f.pipe(server, client)
	f.pipe(client, server)
}

type flow struct {
	proxy *faultyProxy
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
		current := f.proxy.faults
		f.proxy.mu.Unlock()
		if total += n; current.CutAfter > 0 && total > current.CutAfter {
			f.cut.Store(true)
		}
		delay := current.Delay
		if rand.Float64() < current.Loss {
			delay += 2*current.Delay + 200*time.Millisecond // Linux's first retransmission timeout
		}
		chunks <- chunk{append([]byte{}, buf[:n]...), time.Now().Add(delay)}
	}
}
