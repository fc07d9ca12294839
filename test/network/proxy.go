package network

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
)

// The parts of SOCKS5 (RFC 1928) that a client needs in order to connect.
const (
	socksVersion, socksNoAuth, socksConnect = 5, 0, 1
	socksIPv4, socksName, socksIPv6         = 1, 3, 4

	socksSucceeded, socksNotAllowed, socksRefused = 0, 2, 5
)

// Proxy runs a SOCKS5 proxy whose connections count as from's, until stop is
// called. It leads only to loopback addresses, and resolves no names.
func (n *Network) Proxy(addr string, from Endpoint) (stop func(), err error) {
	listener, err := n.listen(addr, func(client net.Conn) {
		reply := func(code byte) error {
			_, err := client.Write([]byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0})
			return err
		}
		target, err := readTarget(client)
		if err != nil || !target.Addr().IsLoopback() {
			_ = reply(socksNotAllowed) // The connection closes either way.
			return
		}
		backend := n.route(target.String())
		server, err := n.dialAcross(from, backend)
		if err != nil {
			_ = reply(socksRefused)
			return
		}
		_ = reply(socksSucceeded) // If the client is gone, splice finds out.
		n.splice(client, server, from, backend.Endpoint)
	})
	if err != nil {
		return nil, err
	}
	return func() { listener.Close() }, nil
}

// route goes straight to a Service's backend, so that cuts see both true ends.
func (n *Network) route(addr string) Backend {
	n.mu.Lock()
	service := n.services[addr]
	n.mu.Unlock()
	if service == nil {
		return Backend{Endpoint: Endpoint(addr), Addr: addr}
	}
	return service.pick()
}

// readTarget takes a client through the greeting and reads its request.
func readTarget(client io.ReadWriter) (netip.AddrPort, error) {
	var failed error
	read := func(size byte) []byte {
		data := make([]byte, size)
		if failed == nil {
			_, failed = io.ReadFull(client, data)
		}
		return data
	}
	read(read(2)[1]) // the version, and the ways to authenticate
	if _, err := client.Write([]byte{socksVersion, socksNoAuth}); err != nil {
		return netip.AddrPort{}, err
	}
	request := read(4)
	var ip netip.Addr // stays invalid for a name that is no address
	switch request[3] {
	case socksIPv4:
		ip = netip.AddrFrom4([4]byte(read(4)))
	case socksIPv6:
		ip = netip.AddrFrom16([16]byte(read(16))).Unmap()
	case socksName:
		ip, _ = netip.ParseAddr(string(read(read(1)[0])))
	}
	port := binary.BigEndian.Uint16(read(2))
	if failed == nil && (request[0] != socksVersion || request[1] != socksConnect) {
		failed = errors.New("not a SOCKS5 CONNECT")
	}
	return netip.AddrPortFrom(ip, port), failed
}
