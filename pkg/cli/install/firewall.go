package install

import (
	"cmp"
	"net"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/pkg/guard/wire"
)

// A Rule is traffic that a firewall must allow.
type Rule struct {
	Protocol string
	Port     int
	From, To string
}

// A Firewall is the traffic that one cluster needs.
type Firewall struct {
	Provider string
	Rules    []Rule
	// Advice says which of the rules the provider leaves to the user. It may be empty.
	Advice string
}

// Firewall returns the traffic that a cluster needs.
func (t *Tree) Firewall(m v1alpha1.Member) (Firewall, error) {
	name := t.settings.Clusters[string(m.Name)].Provider
	p, err := findProvider(name)
	if err != nil {
		return Firewall{}, err
	}
	host, _, _ := net.SplitHostPort(m.Address)
	port, err := portOf(m.Address)
	return Firewall{Provider: cmp.Or(NormalizeName(name), noProvider), Advice: p.firewall, Rules: []Rule{
		{"TCP", port, "every other member", host},
		{"TCP", cmp.Or(p.webhookPort, webhookPort), "the control plane", "Baton's pods"},
		{"TCP", meshPort, "every node", "Baton's pods, on any node"},
		{"UDP", wire.Port, "every node and pod", "Baton's pods, on any node"},
	}}, err
}
