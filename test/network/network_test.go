package network

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/net/proxy"

	"github.com/baton-k8s/baton/test/host"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhatACutLoses(t *testing.T) {
	for _, c := range []struct {
		cut              Cut
		src, dst, dialer Endpoint
		lost             bool
	}{
		{Cut{"eu", Outside, BothWays}, "eu/0", "us/0", "eu/0", true},
		{Cut{"eu", Outside, BothWays}, "us/0", "eu/1", "us/0", true},
		{Cut{"eu", Outside, BothWays}, "eu/0", "eu/apiserver", "eu/0", false},
		{Cut{"eu", Outside, BothWays}, "eu2/0", "us/0", "us/0", false},
		{Cut{"eu/0", Outside, BothWays}, "us/0", "eu/0", "us/0", true},
		{Cut{"eu/0", Outside, BothWays}, "us/0", "eu/1", "us/0", false},
		{Cut{"eu", "us", BothWays}, "eu/0", "ap/0", "eu/0", false},
		{Cut{"eu", "us", OneWay}, "eu/0", "us/0", "us/0", true},
		{Cut{"eu", "us", OneWay}, "us/0", "eu/0", "eu/0", false},
		{Cut{"eu", "us", Dials}, "us/0", "eu/0", "eu/0", true},
		{Cut{"eu", "us", Dials}, "eu/0", "us/0", "us/0", false},
	} {
		if got := c.cut.loses(c.src, c.dst, c.dialer); got != c.lost {
			t.Errorf("%+v: lost is %t", c, got)
		}
	}
}

func TestACutStallsAConnectionAndHealingResumesIt(t *testing.T) {
	n := New()
	defer n.Close()
	var socks, service, backend host.Port
	must(t, host.Claim(&socks, &service, &backend))
	listener, err := net.Listen("tcp", backend.Addr())
	must(t, err)
	defer listener.Close()
	_, err = n.Serve(service.Addr(), To("", Backend{"us/0", backend.Addr()}))
	must(t, err)
	_, err = n.Proxy(socks.Addr(), "eu/0")
	must(t, err)
	dialer, err := proxy.SOCKS5("tcp", socks.Addr(), nil, proxy.Direct)
	must(t, err)
	eu, err := dialer.Dial("tcp", service.Addr())
	must(t, err)
	us, err := listener.Accept()
	must(t, err)

	heal := n.Add(Cut{From: "eu", To: "us", Loss: OneWay})
	_, err = io.WriteString(eu, "held")
	must(t, err)
	_, err = io.WriteString(us, "open")
	must(t, err)
	_, err = io.ReadFull(eu, make([]byte, 4))
	must(t, err)
	must(t, eu.Close())
	must(t, us.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
	if size, err := us.Read(make([]byte, 4)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %d bytes and %v across the cut, want silence", size, err)
	}

	heal()
	must(t, us.SetReadDeadline(time.Now().Add(host.WaitTimeout)))
	if got, err := io.ReadAll(us); string(got) != "held" || err != nil {
		t.Errorf("read %q and %v after healing, want what was held, then the close", got, err)
	}
}
