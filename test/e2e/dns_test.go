package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-k8s/baton/pkg/api/v1alpha1"
	"github.com/baton-k8s/baton/test/host"
	"github.com/baton-k8s/baton/test/nameserver"
	"github.com/baton-k8s/baton/test/sandbox"
)

// TestDNSAndTools has no witness, and at first no Fleet.
func TestDNSAndTools(t *testing.T) {
	names := nameserver.Start(t)
	f := newFleet(t, sandbox.Options{Clusters: []string{"eu", "us"}, NoFleet: true, DNSServer: names.Addr()})
	z := f.newZone(names)

	f.run("every replica answers /id with its cluster's name, and the public port shows nothing else", fleet.publicPort)
	f.runConcurrently(map[string]func(fleet){
		"with no Fleet a group follows the DNS record, and stays put while there is no answer": z.followWithNoFleet,
		"Failover Manager's manifests work unchanged, in a fleet that is half migrated":        z.halfMigrated,
	})

	// With a Fleet the pods should have guards, and Baton would evict them for that.
	f.must(f.Cluster("us").ApplyYAML(f.ctx, `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: keep, namespace: alone},
  spec: {maxUnavailable: 0, selector: {matchLabels: {app: app}}}}`))
	check := f.expectSamePods("us", "alone")
	for _, c := range f.Clusters() {
		names.Set(c.Name+"."+sandbox.Domain, "127.0.0.1")
	}
	f.must(f.ApplyFleet(f.ctx))
	f.runConcurrently(map[string]func(fleet){
		"with a quorum DNS chooses, and the seat keeps out a second active while caches disagree": z.followWithQuorum,
		"Helm, kubectl and Flux work unforced on an active and a standby":                         fleet.gitOps,
	})
	f.run("a group that followed DNS alone keeps its pods when a Fleet arrives", func(f fleet) {
		f.awaitGroup("us", "alone", "a seat", func(s v1alpha1.FailoverGroupStatus) bool { return s.Term > 0 && s.Phase == "Active" })
		check()
	})

	f.run("a drain and a pause spread from one cluster, and survive a restart of every replica", fleet.ordersSurviveRestart)
	f.run("force warns, asks, and runs the group with no quorum", fleet.force)
}

func (f fleet) publicPort() {
	for _, c := range f.Clusters() {
		for _, r := range c.Replicas() {
			base := "http://" + r.PublicPort.Addr()
			if id, err := host.Get(f.ctx, base+"/id"); err != nil || strings.TrimSpace(id) != fmt.Sprintf(`{"id":%q}`, c.Name) {
				f.t.Errorf("%s answers %q: %v", r.Name, id, err)
			}
			for path, status := range map[string]string{"/active/absent": "503", "/active/": "404", "/": "404", "/metrics": "404", "/debug/pprof/": "404"} {
				if _, err := host.Get(f.ctx, base+path); err == nil || !strings.Contains(err.Error(), ": "+status+" ") {
					f.t.Errorf("%s does not answer %s: %v", path, status, err)
				}
			}
		}
	}
}

// zone is a DNS zone with a load balancer for each cluster, all on one port of different addresses.
type zone struct {
	names *nameserver.Server
	port  host.Port
}

// unmigrated is a cluster that still runs Failover Manager, whose id is random.
const unmigrated = "9f1c2b7e-5a44-4d0e-8c36-0b6f3f1d7a52"

var balancers = map[string]string{"eu": "127.0.0.2", "us": "127.0.0.3", unmigrated: "127.0.0.4"}

func (f fleet) newZone(names *nameserver.Server) zone {
	z := zone{names: names}
	f.must(host.Claim(&z.port))
	for name, ip := range balancers {
		var handler http.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"id":"`+name+`"}`) })
		if c := f.Cluster(name); c != nil {
			var turn atomic.Int32
			handler = &httputil.ReverseProxy{
				Rewrite: func(r *httputil.ProxyRequest) {
					replicas := c.Replicas()
					r.SetURL(&url.URL{Scheme: "http", Host: replicas[int(turn.Add(1))%len(replicas)].PublicPort.Addr()})
				},
				ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
			}
		}
		listener, err := new(net.ListenConfig).Listen(f.ctx, "tcp", net.JoinHostPort(ip, fmt.Sprint(z.port)))
		if err != nil {
			f.t.Skipf("this machine has no second loopback address: %v", err)
		}
		server := &http.Server{Handler: handler}
		go func() { _ = server.Serve(listener) }()
		f.t.Cleanup(func() { _ = server.Close() })
	}
	return z
}

// setRecord makes a record lead to a cluster. With no cluster it removes the record.
func (z zone) setRecord(record, cluster string) {
	z.names.Set(record+".app."+sandbox.Domain, balancers[cluster])
}

func (z zone) followDNSSpec(record string) string {
	return fmt.Sprintf(`followDNS: {url: "http://%s.app.%s:%d/id", interval: 1s}`, record, sandbox.Domain, z.port)
}

func (z zone) followWithNoFleet(f fleet) {
	const group = "alone"
	f.must(f.ApplyYAML(f.ctx, groupYAML(group, z.followDNSSpec(group))+deployment(group, 2).String()))
	for _, c := range f.Clusters() {
		f.awaitCondition(c.Name, group, "DNSAnswering", "PollFailed", "no DNS record")
		f.must(c.AwaitPhase(f.ctx, group, "Undecided"))
		f.must(c.AwaitPods(f.ctx, group, 0))
	}
	for _, cluster := range []string{"eu", "us"} {
		z.setRecord(group, cluster)
		f.awaitRunning(group, cluster, 2)
		f.awaitServing(group, cluster)
	}
	f.kubectlPrints("eu", "", []string{"get", "fg", group}, "DNS leads to us")
	f.fails(f.startPlugin("eu", "", "pause "+group), "change the DNS record")

	check := f.expectSamePods("us", group)
	z.setRecord(group, "")
	f.awaitCondition("us", group, "DNSAnswering", "PollFailed", "no DNS record")
	observeFor(4 * time.Second) // That is more polls than the threshold.
	check()
	z.setRecord(group, "us")
}

func (z zone) halfMigrated(f fleet) {
	const group = "failovermanager"
	app := workload{kind: "Deployment", name: "app", group: group, replicas: 1, annotations: `failovermanager/active-min-replicas: "3", failovermanager/inactive-max-replicas: "0"`}
	cron := workload{
		kind: "CronJob", name: "report", group: group, spec: []string{`schedule: "0 0 29 2 *"`},
		annotations: `failovermanager/active-suspend: "false", failovermanager/inactive-suspend: "true"`,
	}
	z.setRecord(group, unmigrated)
	f.must(f.ApplyYAML(f.ctx, groupYAML(group, z.followDNSSpec(group))+strings.ReplaceAll(app.String()+cron.String(), "baton.dev/group: "+group, "failovermanager: enabled")))
	for _, active := range []string{unmigrated, "us", unmigrated, "eu"} {
		z.setRecord(group, active)
		for _, c := range f.Clusters() {
			pods := 0
			if c.Name == active {
				pods = 3
			}
			f.awaitGroup(c.Name, group, active+" to be active", func(s v1alpha1.FailoverGroupStatus) bool { return slices.Equal(s.Active, []string{active}) })
			f.must(c.AwaitPods(f.ctx, group, pods))
			f.awaitSuspended(c, group, "report", c.Name != active)
		}
	}
}

func (z zone) followWithQuorum(f fleet) {
	const group = "quorum"
	// Each cluster has a record of its own, which stands for its DNS cache.
	for _, c := range f.Clusters() {
		z.setRecord(c.Name, "us")
		f.must(c.ApplyYAML(f.ctx, groupYAML(group, z.followDNSSpec(c.Name))+deployment(group, 2).String()))
	}
	f.awaitRunning(group, "us", 2)
	f.forbidOverlap(group)
	f.fails(f.startPlugin("eu", "", "switch "+group+" --to eu"), "change the DNS record")

	check := f.expectSamePods("us", group)
	z.setRecord("eu", "eu")
	f.must(f.Cluster("eu").AwaitPhase(f.ctx, group, "Waiting"))
	observeFor(failoverTime)
	check()

	z.setRecord("us", "eu")
	f.awaitRunning(group, "eu", 2)
	f.kubectlPrints("us", "", []string{"get", "fg", group}, "DNS leads to eu")
}
