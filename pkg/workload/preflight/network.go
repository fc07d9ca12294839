package preflight

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// GuardServer is where guards send their questions: one of Baton's pods, in another namespace than theirs.
type GuardServer struct {
	NamespaceLabels, PodLabels map[string]string
	Address                    netip.AddrPort
}

// BlockedBy returns the names of the NetworkPolicies that isolate a pod with the given labels, if none of them lets it reach the server.
func (s GuardServer) BlockedBy(policies []networkingv1.NetworkPolicy, podLabels map[string]string) (names []string) {
	for _, p := range policies {
		if !slices.Contains(p.Spec.PolicyTypes, networkingv1.PolicyTypeEgress) || !selects(&p.Spec.PodSelector, podLabels) {
			continue
		}
		if slices.ContainsFunc(p.Spec.Egress, func(rule networkingv1.NetworkPolicyEgressRule) bool {
			return (len(rule.To) == 0 || slices.ContainsFunc(rule.To, s.isPeer)) && (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, s.hasPort))
		}) {
			return nil
		}
		names = append(names, p.Name)
	}
	return names
}

func (s GuardServer) isPeer(peer networkingv1.NetworkPolicyPeer) bool {
	if block := peer.IPBlock; block != nil {
		within := func(cidr string) bool {
			prefix, err := netip.ParsePrefix(cidr)
			return err == nil && prefix.Contains(s.Address.Addr())
		}
		return within(block.CIDR) && !slices.ContainsFunc(block.Except, within)
	}
	return selects(peer.NamespaceSelector, s.NamespaceLabels) && (peer.PodSelector == nil || selects(peer.PodSelector, s.PodLabels))
}

// hasPort takes a named UDP port for the server's, so that a doubt is no failure.
func (s GuardServer) hasPort(p networkingv1.NetworkPolicyPort) bool {
	if ptr.Deref(p.Protocol, corev1.ProtocolTCP) != corev1.ProtocolUDP {
		return false
	}
	port := int32(s.Address.Port())
	return p.Port == nil || p.Port.Type == intstr.String || p.Port.IntVal <= port && port <= cmp.Or(ptr.Deref(p.EndPort, 0), p.Port.IntVal)
}

// selects reports false for a nil selector.
func selects(selector *metav1.LabelSelector, set map[string]string) bool {
	s, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && s.Matches(labels.Set(set))
}
