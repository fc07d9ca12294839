package nodes

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing/fstest"
	"time"
)

// SlowImage runs the ledger's program. No node holds it until it has pulled it from the registry of StartRegistry.
const SlowImage = registryAddress + "/ledger:dev"

// registryAddress is also in node.sh, which lets containerd use plain HTTP for it.
const registryAddress = BridgeAddress + ":5000"

// A Registry serves SlowImage.
type Registry struct {
	// names are those that a runtime gives the image.
	names []string
}

// StartRegistry serves SlowImage until Stop. Each download of its layer takes the given time.
func (f *Fleet) StartRegistry(ctx context.Context, pull time.Duration) (*Registry, error) {
	program, err := os.ReadFile(filepath.Join(f.root, "bin", "nodes", "ledger"))
	if err != nil {
		return nil, err
	}
	// The second file keeps the layer apart from that of LedgerImage, which the nodes hold.
	layer, err := archive(fstest.MapFS{"ledger": {Data: program, Mode: 0o555}, "slow": {}})
	if err != nil {
		return nil, err
	}
	const mediaType = "application/vnd.oci.image."
	digest := func(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
	config := fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "config": {"User": %q, "Entrypoint": ["/ledger"]}, "rootfs": {"type": "layers", "diff_ids": [%q]}}`,
		runtime.GOARCH, user, digest(layer))
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "config": {"mediaType": %q, "digest": %q, "size": %d}, "layers": [{"mediaType": %q, "digest": %q, "size": %d}]}`,
		mediaType+"config.v1+json", digest(config), len(config), mediaType+"layer.v1.tar", digest(layer), len(layer))

	mux := http.NewServeMux()
	serve := func(path string, data []byte, delay time.Duration) {
		mux.HandleFunc("GET /v2/ledger/"+path, func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(delay)
			w.Header().Set("Content-Type", mediaType+"manifest.v1+json") // A runtime heeds this only for a manifest.
			w.Header().Set("Content-Length", strconv.Itoa(len(data)))
			w.Header().Set("Docker-Content-Digest", digest(data))
			_, _ = w.Write(data) // The runtime reports a failure.
		})
	}
	serve("manifests/dev", manifest, 0)
	serve("manifests/"+digest(manifest), manifest, 0)
	serve("blobs/"+digest(config), config, 0)
	serve("blobs/"+digest(layer), layer, pull)

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", registryAddress)
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	f.closers = append(f.closers, server)
	go func() { _ = server.Serve(listener) }() // It returns when Stop closes it.
	return &Registry{names: []string{SlowImage, registryAddress + "/ledger@" + digest(manifest), digest(config)}}, nil
}

// Forget removes SlowImage from a node, as the kubelet's garbage collection does. A container that uses it would keep its layer there.
func (r *Registry) Forget(ctx context.Context, n *Node) error {
	_, err := n.Exec(ctx, append([]string{"ctr", "--namespace=k8s.io", "images", "remove", "--sync"}, r.names...)...)
	return err
}
