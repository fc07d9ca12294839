package guard

import (
	"crypto/ecdsa"
	"crypto/rand"
	"errors"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/baton-k8s/baton/pkg/guard/wire"

	"github.com/baton-k8s/baton/pkg/clock"
)

// answerTimeout is how long one question stays open. Later ones do not wait for it.
const answerTimeout = 2 * time.Second

// asker puts questions to gossip. It stays with a replica whose leases are
// fresh. Otherwise it asks at every address from a new port, which also makes
// the Service choose a replica again.
type asker struct {
	group string
	key   *ecdsa.PublicKey
	// replies gets one reply for each question that was sent. Pass each to keep.
	replies chan reply
	// trusted, unless nil, is the socket that gave the last fresh lease.
	trusted *net.UDPConn
}

type reply struct {
	conn   *net.UDPConn
	asked  clock.Time
	answer wire.Answer
	err    error
}

func newAsker(group string, key *ecdsa.PublicKey) *asker {
	return &asker{group: group, key: key, replies: make(chan reply)}
}

// ask never blocks.
func (a *asker) ask(addresses []string) {
	if conn := a.trusted; conn != nil {
		a.trusted = nil
		go func() { a.replies <- a.exchange(conn) }()
		return
	}
	for _, address := range addresses {
		go func() {
			to, err := netip.ParseAddrPort(address)
			if err != nil {
				a.replies <- reply{err: err}
				return
			}
			conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
			if err != nil {
				a.replies <- reply{err: err}
				return
			}
			a.replies <- a.exchange(conn)
		}()
	}
}

func (a *asker) exchange(conn *net.UDPConn) reply {
	r := reply{conn: conn, asked: clock.Now()}
	asked := wire.Question{Version: wire.Version, Nonce: rand.Text(), Group: a.group}.Encode()
	if r.err = conn.SetDeadline(time.Now().Add(answerTimeout)); r.err != nil {
		return r
	}
	if _, r.err = conn.Write(asked); r.err != nil {
		return r
	}
	// A false answer must not use the question up, as the true one may follow.
	for buffer := make([]byte, wire.DatagramSize); ; {
		n, err := conn.Read(buffer)
		if err != nil {
			if r.err == nil || !errors.Is(err, os.ErrDeadlineExceeded) {
				r.err = err
			}
			return r
		}
		if r.answer, r.err = wire.Verify(a.key, asked, buffer[:n]); r.err == nil {
			return r
		}
	}
}

// keep reuses a reply's socket, or closes it.
func (a *asker) keep(r reply) {
	if r.err == nil && a.trusted == nil && r.answer.Run > r.answer.TTL/2 {
		a.trusted = r.conn
	} else if r.conn != nil {
		_ = r.conn.Close()
	}
}
