package agent

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/keyutil"

	"github.com/baton-k8s/baton/pkg/gossip/leader"
	"github.com/baton-k8s/baton/pkg/guard/server"
	"github.com/baton-k8s/baton/pkg/guard/wire"
)

const (
	// guardKeySecret is Baton's own copy of the key that signs the answers to guards. Guards accept no other key for as long
	// as their pods live, and cert-manager makes a new one if its Secret is deleted. So that Secret only supplies the first key.
	guardKeySecret = "baton-guard-key" //nolint:gosec // It is a name.
	// guardKeyTimeout is how long a starting replica tries to read the copy.
	guardKeyTimeout = 5 * time.Second
	// guardKeyInterval is how often a replica sees that the copy still exists.
	guardKeyInterval = time.Minute
)

// guardServer is the UDP server that answers the guards in this cluster's pods.
type guardServer struct {
	*server.Server
	conn *net.UDPConn
	// private is the key as PEM, and key the public one, as guards are given it. Both are final before the first step.
	private []byte
	key     string
	// self is this replica's address for the other one.
	self string
}

func newGuardServer(cluster string, config Config) (*guardServer, error) {
	g := &guardServer{Server: server.New(cluster), self: config.Address}
	issued, err := os.ReadFile(filepath.Join(config.GuardDir, corev1.TLSPrivateKeyKey))
	if err == nil {
		err = g.useKey(issued)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the guard's key: %w", err)
	}
	address, err := net.ResolveUDPAddr("udp", config.GuardListen)
	if err != nil {
		return nil, err
	}
	g.conn, err = net.ListenUDP("udp", address)
	return g, err
}

func (g *guardServer) useKey(text []byte) error {
	parsed, _ := keyutil.ParsePrivateKeyPEM(text)
	private, ok := parsed.(*ecdsa.PrivateKey)
	if !ok {
		return errors.New("it must be an ECDSA key of size 256, as PEM")
	}
	public, err := wire.FormatKey(&private.PublicKey)
	if err == nil {
		g.private, g.key = text, public
		g.SetKey(private)
	}
	return err
}

// storeGuardKey returns the stored copy of the key. If there is none, it stores the key that this replica has.
func (c *Cluster) storeGuardKey(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	secrets := c.kube.CoreV1().Secrets(c.namespace)
	secret, err := secrets.Get(ctx, guardKeySecret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// RBAC can limit an apply to one name, and cannot limit a create.
		secret, err = secrets.Apply(ctx, applycorev1.Secret(guardKeySecret, c.namespace).WithImmutable(true).
			WithData(map[string][]byte{corev1.TLSPrivateKeyKey: c.guards.private}), metav1.ApplyOptions{FieldManager: "baton"})
	}
	if err != nil {
		return nil, err
	}
	return secret.Data[corev1.TLSPrivateKeyKey], nil
}

// loadGuardKey switches to the stored key. If that cannot be had from an API server that
// otherwise works, the replica goes on with cert-manager's, which is nearly always the same.
func (c *Cluster) loadGuardKey(ctx context.Context) {
	var stored []byte
	var err error
	_ = wait.PollUntilContextTimeout(ctx, storeRetry, guardKeyTimeout, true, func(ctx context.Context) (bool, error) { // err has the cause.
		stored, err = c.storeGuardKey(ctx)
		return err == nil || apierrors.IsForbidden(err), nil
	})
	if err == nil {
		err = c.guards.useKey(stored)
	}
	if err != nil {
		c.log.Error("cannot use the Secret "+guardKeySecret+", so guarded pods stop if the Secret baton-guard has been replaced", "error", err)
	}
}

// keepGuardKey stores the key again if its copy is deleted.
func (c *Cluster) keepGuardKey(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) { _, _ = c.storeGuardKey(ctx) }, guardKeyInterval) // It tries again.
	return nil
}

// setReplicas tells guards where the replicas are. All listen on the same port.
func (g *guardServer) setReplicas(s leader.State) {
	listening, _ := g.conn.LocalAddr().(*net.UDPAddr)
	var addresses []string
	for _, r := range append([]leader.Replica{{Address: g.self}}, s.Others...) {
		host, _, _ := net.SplitHostPort(r.Address)
		if ip, err := netip.ParseAddr(host); err == nil {
			addresses = append(addresses, netip.AddrPortFrom(ip, listening.AddrPort().Port()).String())
		}
	}
	g.SetReplicas(addresses)
}
