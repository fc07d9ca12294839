package host

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// The ports lie below the ephemeral ranges of Linux and macOS, so no outgoing
// connection takes one while its server is down.
const firstPort, lastPort = 12000, 29999

// A TCP port is claimed by binding the UDP port of the same number. The kernel
// makes that exclusive between processes, and lifts it when this one ends.
var claims struct {
	sync.Mutex
	sockets []*net.UDPConn
}

// forking keeps Start from forking while claim has a listener open, as the child would hold the port until its exec.
var forking sync.Mutex

// Port is a TCP port on loopback.
type Port int

// Addr is the port as host:port.
func (p Port) Addr() string { return fmt.Sprintf("127.0.0.1:%d", p) }

// Claim fills in ports that stay this process's until it ends, whether or not
// anything listens on them.
func Claim(ports ...*Port) error {
	for _, p := range ports {
		var err error
		for range 1000 {
			*p = Port(firstPort + rand.IntN(lastPort-firstPort+1))
			if err = claim(int(*p)); err == nil {
				break
			}
		}
		if err != nil {
			return fmt.Errorf("no free port from %d to %d: %w", firstPort, lastPort, err)
		}
	}
	return nil
}

func claim(port int) error {
	loopback := net.IPv4(127, 0, 0, 1)
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: loopback, Port: port})
	if err != nil {
		return err
	}
	forking.Lock()
	defer forking.Unlock()
	trial, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback, Port: port})
	if err != nil {
		socket.Close()
		return err
	}
	claims.Lock()
	defer claims.Unlock()
	claims.sockets = append(claims.sockets, socket)
	return trial.Close()
}
