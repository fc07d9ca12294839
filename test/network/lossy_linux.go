package network

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Both ends of a connection have localAddr, and send to peerAddr. The path swaps each packet's
// addresses, which keeps its checksums valid, so each end sees the other as peerAddr.
var localAddr, peerAddr = netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")

const device = "lossy"

// LossyPath delays and drops the packets of the kernel's own TCP. It is a TUN
// device in a network namespace that holds nothing else, so it needs root.
type LossyPath struct {
	// Carried and Dropped count packets.
	Carried, Dropped atomic.Int64

	namespace *os.File
}

// NewLossyPath makes a path that lasts until ctx ends. Each packet, in either
// direction, is dropped with the chance loss, or else takes half of roundTrip.
func NewLossyPath(ctx context.Context, roundTrip time.Duration, loss float64) (*LossyPath, error) {
	p := &LossyPath{}
	var tun *os.File
	err := onOwnThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("making a network namespace: %w", err)
		}
		if p.namespace, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { p.namespace.Close() })
		tun, err = openTUN()
		return err
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { tun.Close() })
	go p.reflect(tun, roundTrip/2, loss)
	return p, nil
}

// onOwnThread runs f on a thread that ends with it, so that f may change its namespace.
func onOwnThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- f()
	}()
	return <-done
}

func openTUN() (*os.File, error) {
	request, err := unix.NewIfreq(device)
	if err != nil {
		return nil, err
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(socket)
	tun, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("opening /dev/net/tun: %w", err)
	}
	flags := func(fd int, op uint, value uint16) error {
		request.SetUint16(value)
		return unix.IoctlIfreq(fd, op, request)
	}
	address := func(op uint, a netip.Addr) error {
		return errors.Join(request.SetInet4Addr(a.AsSlice()), unix.IoctlIfreq(socket, op, request))
	}
	if err := errors.Join(
		flags(tun, unix.TUNSETIFF, unix.IFF_TUN|unix.IFF_NO_PI),
		address(unix.SIOCSIFADDR, localAddr), address(unix.SIOCSIFDSTADDR, peerAddr), flags(socket, unix.SIOCSIFFLAGS, unix.IFF_UP),
	); err != nil {
		return nil, errors.Join(fmt.Errorf("setting up the TUN device: %w", err), unix.Close(tun))
	}
	return os.NewFile(uintptr(tun), device), nil
}

func (p *LossyPath) reflect(tun *os.File, delay time.Duration, loss float64) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 1<<12)
	defer close(inFlight)
	go func() {
		for next := range inFlight {
			time.Sleep(time.Until(next.due))
			_, _ = tun.Write(next.data) // A packet that the kernel refuses counts as lost.
		}
	}()
	for {
		data := make([]byte, 1500)
		size, err := tun.Read(data)
		switch {
		case err != nil:
			return
		case data[0]>>4 != 4: // not IPv4
		case rand.Float64() < loss:
			p.Dropped.Add(1)
		default:
			p.Carried.Add(1)
			source, destination := (*[4]byte)(data[12:]), (*[4]byte)(data[16:])
			*source, *destination = *destination, *source
			inFlight <- packet{data[:size], time.Now().Add(delay)}
		}
	}
}

// Connect implements Path.
func (p *LossyPath) Connect(ctx context.Context) (client, server net.Conn, err error) {
	err = onOwnThread(func() error {
		if err := unix.Setns(int(p.namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: localAddr.AsSlice()})
		if err != nil {
			return err
		}
		defer listener.Close()
		defer context.AfterFunc(ctx, func() { listener.Close() })()
		port := netip.MustParseAddrPort(listener.Addr().String()).Port()
		// One address is dialled from the calling goroutine, and so in this namespace.
		if client, err = new(net.Dialer).DialContext(ctx, "tcp4", netip.AddrPortFrom(peerAddr, port).String()); err != nil {
			return err
		}
		if server, err = listener.Accept(); err != nil {
			client.Close()
		}
		return err
	})
	return client, server, err
}
