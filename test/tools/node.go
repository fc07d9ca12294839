package tools

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
)

var node = tool{name: "kubernetes-node", conda: condaKubernetes, condaPackages: []string{"kubernetes-node"}}

// NodePaths says where the programs of a real node are.
type NodePaths struct{ Kubelet, Proxy string }

// InstallNode puts the kubelet and kube-proxy in the cache. It needs micromamba.
func InstallNode(ctx context.Context, progress io.Writer) error { return node.install(ctx, progress) }

// FindNode returns the programs that InstallNode installed.
func FindNode() (NodePaths, error) {
	dir, _, err := node.locate()
	if err != nil {
		return NodePaths{}, err
	}
	if !exists(dir) {
		return NodePaths{}, fmt.Errorf("%s is not in %s: run `make test-nodes`", node.name, dir)
	}
	return NodePaths{Kubelet: filepath.Join(dir, "bin", "kubelet"), Proxy: filepath.Join(dir, "bin", "kube-proxy")}, nil
}
