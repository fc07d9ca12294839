package install

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// webhookPort is the manifests' own. It is also the kubelet's, so a control plane can reach it on every platform.
	webhookPort = 10250

	noProvider = "none"

	awsController = "service.beta.kubernetes.io/aws-load-balancer-type"
	gkeType       = "networking.gke.io/load-balancer-type"
	azureInternal = "service.beta.kubernetes.io/azure-load-balancer-internal"
	awsScheme     = "service.beta.kubernetes.io/aws-load-balancer-scheme"
	// awsInternal is the older way to ask for an internal load balancer. awsScheme would override it.
	awsInternal = "service.beta.kubernetes.io/aws-load-balancer-internal"
)

// A provider is what a platform needs beyond the default manifests.
type provider struct {
	// balancer has the annotations of every LoadBalancer Service. internal is added
	// for one with a private address, and is nil if the platform has no one way to ask for that.
	balancer, internal map[string]string
	// webhookPort is 0 for the default.
	webhookPort int
	// firewall says which rules the platform leaves to the user.
	firewall string
}

var (
	// replacingAnnotations are those that a cloud cannot change without giving the Service another address.
	replacingAnnotations = []string{awsController, awsScheme, awsInternal, gkeType, azureInternal}

	awsBalancer = map[string]string{
		awsController: "external", // This names AWS's own controller, and not the scheme.
		"service.beta.kubernetes.io/aws-load-balancer-nlb-target-type": "ip",
		// Two replicas leave a third zone with no target.
		"service.beta.kubernetes.io/aws-load-balancer-attributes": "load_balancing.cross_zone.enabled=true",
		awsScheme: "internet-facing",
	}

	providers = map[string]provider{
		"eks": {
			balancer: awsBalancer, internal: map[string]string{awsScheme: "internal"},
			firewall: "Add the UDP rule to the nodes' security group, from itself. The group that terraform-aws-eks makes lacks it.",
		},
		"eks-fargate": {
			balancer: awsBalancer, internal: map[string]string{awsScheme: "internal"},
			webhookPort: 9443, // A Fargate pod shares its address with its kubelet.
			firewall:    "Fargate pods are in the cluster's security group. Let any other group of nodes or pods reach that one.",
		},
		"gke": {
			// Only an internal load balancer heeds this. Without it, members in other regions cannot connect.
			balancer: map[string]string{"networking.gke.io/internal-load-balancer-allow-global-access": "true"},
			internal: map[string]string{gkeType: "Internal"},
			firewall: "GKE adds these rules itself, unless it may not change a Shared VPC's firewall.",
		},
		"aks": {
			internal: map[string]string{azureInternal: "true"},
			firewall: "AKS keeps its own network security group. Add these rules to any that you have put on its subnets.",
		},
		"openshift": {firewall: "The cluster's network carries the traffic between nodes, so only the first rule needs your firewall."},
		noProvider:  {},
	}
)

// Providers returns the names that [Change.Provider] takes.
func Providers() []string { return slices.Sorted(maps.Keys(providers)) }

// findProvider takes an empty name for none.
func findProvider(name string) (provider, error) {
	p, found := providers[NormalizeName(name)]
	if !found && name != "" {
		return p, fmt.Errorf("the provider is %.80q, and must be one of %s", name, strings.Join(Providers(), ", "))
	}
	return p, nil
}

// annotate returns the annotations of a LoadBalancer Service. The user's own win over the provider's.
func (p provider) annotate(internal bool, own map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, p.balancer)
	if internal {
		maps.Copy(all, p.internal)
	} else if _, found := own[awsInternal]; found {
		delete(all, awsScheme)
	}
	maps.Copy(all, own)
	return all
}

// Balancers describes, for each cluster, the sort of load balancer that its provider is asked for. A cloud
// replaces a load balancer whose sort changes. The description is only for comparing.
func (t *Tree) Balancers() map[string]string {
	sorts := map[string]string{}
	for _, m := range t.Members() {
		c := t.settings.Clusters[string(m.Name)]
		p, _ := findProvider(c.Provider) // Save reports both errors.
		s, _ := c.service(p, meshPort)
		annotations := maps.Clone(s.Annotations)
		maps.DeleteFunc(annotations, func(key, _ string) bool { return !slices.Contains(replacingAnnotations, key) })
		sorts[string(m.Name)] = fmt.Sprint(annotations)
	}
	return sorts
}
