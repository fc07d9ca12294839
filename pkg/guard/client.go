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

// client sends questions to the gossip process. It keeps to a replica whose leases are
// fresh. Otherwise it asks at every address from a new port, which also makes
// the Service choose a replica again.
type client struct {
	group string
	key   *ecdsa.PublicKey
	// replies gets one reply for each question that was sent. Pass each to recycle.
	replies chan reply
	// preferred, unless nil, is the socket that gave the last fresh lease.
	preferred *net.UDPConn
}

type reply struct {
	conn   *net.UDPConn
	asked  clock.Time
	answer wire.Answer
	err    error
}

func newClient(group string, key *ecdsa.PublicKey) *client {
	return &client{group: group, key: key, replies: make(chan reply)}
}

// ask never blocks.
func (c *client) ask(addresses []string) {
	if conn := c.preferred; conn != nil {
		c.preferred = nil
		go func() { c.replies <- c.exchange(conn) }()
		return
	}
	for _, address := range addresses {
		go func() {
			to, err := netip.ParseAddrPort(address)
			if err != nil {
				c.replies <- reply{err: err}
				return
			}
			conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
			if err != nil {
				c.replies <- reply{err: err}
				return
			}
			c.replies <- c.exchange(conn)
		}()
	}
}

func (c *client) exchange(conn *net.UDPConn) reply {
	r := reply{conn: conn, asked: clock.Now()}
	asked := wire.Question{Version: wire.Version, Nonce: rand.Text(), Group: c.group}.Encode()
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
		if r.answer, r.err = wire.Verify(c.key, asked, buffer[:n]); r.err == nil {
			return r
		}
	}
}

// recycle reuses a reply's socket, or closes it.
func (c *client) recycle(r reply) {
	if r.err == nil && c.preferred == nil && r.answer.Run > r.answer.TTL/2 {
		c.preferred = r.conn
	} else if r.conn != nil {
		_ = r.conn.Close()
	}
}
