// Package egress has the rule for connections whose address a resource chooses: those of checks, of followDNS and
// for a database's position. Their answers reach every cluster's status, so they must not read what only this
// pod or its node should.
//
// A client that uses the rule must use no proxy, or the rule would judge the proxy's address.
package egress

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"
	"syscall"
)

// Rule refuses link-local addresses, clouds' metadata services and loopback. The zero Rule is the strictest.
type Rule struct {
	// AllowLoopback is for a sidecar that a check must reach, and for clusters that share one machine.
	AllowLoopback bool
}

// A RefusedError is returned for an address that the rule refuses. It says nothing about the server there.
type RefusedError string

func (r RefusedError) Error() string { return string(r) }

// metadata has the metadata services that are outside link-local space.
var metadata = []netip.Prefix{
	netip.MustParsePrefix("100.100.100.200/32"),     // Alibaba Cloud
	netip.MustParsePrefix("fd00:100::100:200/128"),  // Alibaba Cloud
	netip.MustParsePrefix("fd00:ec2::/32"),          // AWS, with EKS Pod Identity
	netip.MustParsePrefix("168.63.129.16/32"),       // Azure's WireServer
	netip.MustParsePrefix("fd20:ce::254/128"),       // Google Cloud
	netip.MustParsePrefix("fd00:a9fe:a9fe::1/128"),  // Linode
	netip.MustParsePrefix("192.0.0.192/32"),         // Oracle Cloud
	netip.MustParsePrefix("fd00:c1::a9fe:a9fe/128"), // Oracle Cloud
	netip.MustParsePrefix("fd00:42::42/128"),        // Scaleway
}

// These prefixes hold an IPv4 address in their last four bytes.
var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")
)

// Control is for net.Dialer's field of that name. The dialer calls it with each resolved address, so no name or
// redirect gets around it. It is not called for the lookup, so the DNS server may be link-local.
func (r Rule) Control(_, address string, _ syscall.RawConn) error {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return RefusedError(fmt.Sprintf("Baton does not connect to %q, which names no host", address))
	}
	return r.check(to.Addr())
}

// CheckURL refuses a URL whose host is a refused address, or localhost. It looks no name up.
func (r Rule) CheckURL(text string) error {
	if u, err := url.Parse(text); err == nil {
		if ip, err := netip.ParseAddr(u.Hostname()); err == nil {
			return r.check(ip)
		}
		if strings.EqualFold(strings.TrimSuffix(u.Hostname(), "."), "localhost") {
			return r.check(netip.IPv6Loopback())
		}
	}
	return nil
}

// check leaves the address out of its errors, so that a name with several addresses always gives the same message.
func (r Rule) check(ip netip.Addr) error {
	ip = destination(ip)
	switch {
	case ip.IsLinkLocalUnicast():
		return RefusedError("Baton does not connect to link-local addresses, where clouds serve their metadata")
	case (ip.IsLoopback() || ip.IsUnspecified()) && !r.AllowLoopback: // A connection to the unspecified address reaches loopback.
		return RefusedError("Baton does not connect to its own pod's loopback, unless it runs with --allow-loopback")
	}
	for _, prefix := range metadata {
		if prefix.Contains(ip) {
			return RefusedError("Baton does not connect to a cloud's metadata service")
		}
	}
	return nil
}

// destination returns the address that a connection to ip reaches, with no zone, as no prefix contains one that has a zone.
func destination(ip netip.Addr) netip.Addr {
	ip = ip.WithZone("").Unmap()
	if nat64.Contains(ip) || localNAT64.Contains(ip) {
		// The last bytes are zero where a network puts the IPv4 address elsewhere.
		if v4 := netip.AddrFrom4([4]byte(ip.AsSlice()[12:])); !v4.IsUnspecified() {
			return v4
		}
	}
	return ip
}
