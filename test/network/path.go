package network

import (
	"context"
	"net"
)

// Path is a link between members that may delay or lose packets.
type Path interface {
	// Connect returns the two ends of a new connection across it.
	Connect(ctx context.Context) (client, server net.Conn, err error)
}

// SetPath makes each later connection through a Proxy cross the path.
func (n *Network) SetPath(path Path) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.path = path
}

// dialAcross is dial, by way of the path if there is one.
func (n *Network) dialAcross(from Endpoint, to Backend) (net.Conn, error) {
	n.mu.Lock()
	path := n.path
	n.mu.Unlock()
	if path == nil {
		return n.dial(from, to)
	}
	client, across, err := path.Connect(n.ctx)
	if err != nil {
		return nil, err
	}
	server, err := n.dial(from, to)
	if err != nil {
		client.Close()
		across.Close()
		return nil, err
	}
	go func() {
		defer across.Close()
		n.splice(across, server, from, to.Endpoint)
	}()
	return client, nil
}
