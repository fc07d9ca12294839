package egress

import (
	"errors"
	"net"
	"net/url"
	"strings"
	"testing"
)

// The addresses here are only judged. No test may give one of them to a dialer.
func TestWhichAddressesAreRefused(t *testing.T) {
	for cause, hosts := range map[string][]string{
		"link-local": {
			"169.254.169.254", "169.254.170.23", "169.254.0.0", "169.254.255.255", "fe80::a9fe:a9fe", "fe80::1%eth0", "febf::1",
			"::ffff:169.254.169.254", "::ffff:a9fe:a9fe", "64:ff9b::a9fe:a9fe", "64:ff9b:1::169.254.169.254", "64:ff9b::a9fe:a9fe%eth0",
		},
		"metadata service": {
			"100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254", "fd00:c1::a9fe:a9fe",
			"fd00:a9fe:a9fe::1", "fd00:42::42", "fd00:100::100:200", "FD00:0EC2:0:0:0:0:0:254", "fd00:ec2::254%1", "::ffff:168.63.129.16", "64:ff9b::100.100.100.200",
		},
		"--allow-loopback": {"127.0.0.1", "127.255.0.9", "::1", "::1%lo", "::ffff:127.0.0.1", "64:ff9b::127.0.0.1", "0.0.0.0", "::", "::%1", "::ffff:0.0.0.0"},
		"": {
			"10.96.0.10", "172.16.0.1", "192.168.1.1", "100.100.100.201", "168.63.129.17", "169.253.255.255", "169.255.0.0", "203.0.113.7",
			"fd00:10:96::a", "fd20:ce::255", "2001:db8::a9fe:a9fe", "::ffff:10.0.0.1", "64:ff9b::203.0.113.7", "64:ff9b:1:cb00:71:700::",
		},
	} {
		for _, host := range hosts {
			for _, rule := range []Rule{{}, {AllowLoopback: true}} {
				want := cause
				if rule.AllowLoopback && cause == "--allow-loopback" {
					want = ""
				}
				address := net.JoinHostPort(host, "80")
				wantRefusal(t, address, rule.Control("tcp", address, nil), want)
				wantRefusal(t, address+" in a URL", rule.CheckURL((&url.URL{Scheme: "http", Host: address}).String()), want)
			}
		}
	}
	wantRefusal(t, "an empty host", Rule{}.Control("tcp", ":80", nil), "names no host")
	wantRefusal(t, "localhost", Rule{}.CheckURL("http://LocalHost.:8083/"), "--allow-loopback")
	wantRefusal(t, "another name", Rule{}.CheckURL("http://probe.billing"), "")
}

func wantRefusal(t *testing.T, what string, err error, cause string) {
	t.Helper()
	if refusal, refused := errors.AsType[RefusedError](err); refused != (cause != "") || !strings.Contains(refusal.Error(), cause) {
		t.Errorf("%s: got %v, want the cause %q", what, err, cause)
	}
}
