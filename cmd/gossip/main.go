// Command gossip is the process that takes part in a fleet. In a cluster it runs beside the webhook and
// decides where groups run. As "gossip witness" it only votes, and needs no Kubernetes.
package main

import (
	"context"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/baton-k8s/baton/pkg/keepalive"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	_ "golang.org/x/crypto/x509roots/fallback" // The image has no system roots for https checks.
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/baton-k8s/baton/pkg/gossip/agent"
	"github.com/baton-k8s/baton/pkg/gossip/dns"
	"github.com/baton-k8s/baton/pkg/gossip/fleet"
	"github.com/baton-k8s/baton/pkg/plain"
	"github.com/baton-k8s/baton/pkg/policy"
)

func main() {
	policy.ServeIfWorker()
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	slog.SetDefault(log) // net/http logs through the default logger.
	klog.SetSlogLogger(log)
	ctrllog.SetLogger(logr.FromSlogHandler(log.Handler()))
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(50) // The heap is small, and little is allocated at rest.
	}
	root := clusterCommand(log)
	root.AddCommand(witnessCommand(log))
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		log.Error("stopping", "error", plain.Text(err.Error()))
		os.Exit(1)
	}
}

func clusterCommand(log *slog.Logger) *cobra.Command {
	config := agent.Config{Logger: log}
	var kubeconfig, dnsServer, verdictListen, publicListen, metricsListen, pageListen string
	cmd := &cobra.Command{
		Use: "gossip", Short: "Take part in the fleet for this cluster", Args: cobra.NoArgs,
		SilenceUsage: true, SilenceErrors: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := keepalive.Enable(); err != nil {
				return err
			}
			rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}
			if config.REST, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig(); err != nil {
				return err
			}
			config.REST.QPS = -1
			config.Resolver = resolver(dnsServer)
			metrics := newRegistry()
			config.Registerer = metrics
			cluster, err := agent.NewCluster(config)
			if err != nil {
				return err
			}
			public := probeHandler(cluster.Ready)
			public.Handle("/", dns.Handler(cluster.Name(), cluster.Serving))
			servePage(log, pageListen, cluster.Snapshot)
			return serve(cmd.Context(), cluster.Run,
				endpoint{verdictListen, cluster.Verdicts()}, endpoint{publicListen, public}, endpoint{metricsListen, metricsHandler(cluster.Ready, metrics)})
		},
	}
	f := cmd.Flags()
	f.StringVar(&kubeconfig, "kubeconfig", "", "kubeconfig file; default: the pod's ServiceAccount")
	f.StringVar(&config.Namespace, "namespace", "baton-system", "namespace of Baton's store and Leases")
	f.StringVar(&config.Replica, "replica", "", "this replica's name: its pod's")
	f.StringVar(&config.PodUID, "pod-uid", "", "UID of this replica's pod")
	f.StringVar(&config.IdentityDir, "identity-dir", "", "folder with the member's tls.crt and tls.key")
	f.StringVar(&config.Listen, "mesh-listen", ":7946", "address for other members")
	f.StringVar(&config.Address, "replica-address", "", "host:port at which the other replica reaches this one's mesh port")
	f.StringVar(&config.MeshProxy, "mesh-proxy", "", "socks5://host:port through which to reach other members")
	f.StringVar(&config.GuardDir, "guard-dir", "/etc/baton/guard", "folder with the tls.key that signs the answers to guards, unless the Secret baton-guard-key has one")
	f.StringVar(&config.GuardListen, "guard-listen", ":7948", "UDP address for guards")
	f.StringVar(&dnsServer, "dns-server", "", "host:port of the DNS server for members and followDNS; default: the system's")
	f.BoolVar(&config.Egress.AllowLoopback, "allow-loopback", false, "let checks and followDNS connect to this pod's loopback")
	f.StringVar(&verdictListen, "verdict-listen", "127.0.0.1:7947", "address for this pod's webhook; it has no authentication, so keep it on loopback")
	f.StringVar(&publicListen, "public-listen", ":8080", "address for /id and /active/<group>")
	f.StringVar(&metricsListen, "metrics-listen", ":8081", "address for /metrics, /readyz and /livez")
	pageFlag(cmd, &pageListen)
	for _, name := range []string{"replica", "identity-dir", "replica-address"} {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
	return cmd
}

func witnessCommand(log *slog.Logger) *cobra.Command {
	var path, pageListen string
	cmd := &cobra.Command{
		Use: "witness", Short: "Vote, on a host without Kubernetes", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := fleet.ReadWitness(path)
			if err != nil {
				return err
			}
			metrics := newRegistry()
			witness, err := agent.NewWitness(config, log, metrics)
			if err != nil {
				return err
			}
			servePage(log, pageListen, witness.Snapshot)
			return serve(cmd.Context(), witness.Run, endpoint{config.MetricsListen, metricsHandler(witness.Ready, metrics)})
		},
	}
	cmd.Flags().StringVar(&path, "config", "/etc/baton/witness.yaml", "the witness's config file")
	pageFlag(cmd, &pageListen)
	return cmd
}

func pageFlag(cmd *cobra.Command, address *string) {
	cmd.Flags().StringVar(address, "page-listen", "127.0.0.1:8083", "address for the status page, which has no authentication; empty for none")
}

func resolver(server string) *net.Resolver {
	if server == "" {
		return nil
	}
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server)
	}}
}
