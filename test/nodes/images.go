package nodes

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing/fstest"
)

// The images that every node holds. No node can reach their registry.
const (
	BatonImage  = "registry.example.com/baton:dev"
	LedgerImage = "registry.example.com/ledger:dev"
	// TiniImage runs the ledger's program under Debian's tini, as another user than LedgerImage.
	TiniImage = "registry.example.com/ledger:tini"
	// StopSignalImage is LedgerImage with SIGUSR1 as its STOPSIGNAL.
	StopSignalImage = "registry.example.com/ledger:stopsignal"
	// ForeignImage has only a program for another architecture than the node's.
	ForeignImage = "registry.example.com/ledger:foreign"
)

const (
	tini = "/usr/bin/tini-static"
	user = "65535:65535"
)

// An image holds nothing but static programs, each at the root under its own name.
type image struct {
	name     string
	programs []string
	config   imageConfig
}

type imageConfig struct {
	User       string
	Entrypoint []string
	Env        []string `json:",omitempty"`
	StopSignal string   `json:",omitempty"`
}

func (f *Fleet) images() []image {
	built := func(name string) string { return filepath.Join(f.root, "bin", "nodes", name) }
	return []image{
		{"registry.example.com/pause:dev", []string{built("pause")}, imageConfig{User: user, Entrypoint: []string{"/pause"}}},
		{"registry.example.com/certmanager:dev", []string{built("certmanager")}, imageConfig{User: user, Entrypoint: []string{"/certmanager"}}},
		{LedgerImage, []string{built("ledger")}, imageConfig{User: user, Entrypoint: []string{"/ledger"}}},
		{StopSignalImage, []string{built("ledger")}, imageConfig{User: user, Entrypoint: []string{"/ledger"}, StopSignal: "SIGUSR1"}},
		{ForeignImage, []string{built("foreign")}, imageConfig{User: user, Entrypoint: []string{"/foreign"}}},
		{TiniImage, []string{built("ledger"), tini}, imageConfig{User: "4242", Entrypoint: []string{"/tini-static", "--", "/ledger"}}},
	}
}

func (n *Node) loadImages(ctx context.Context) error {
	for _, i := range n.cluster.fleet.images() {
		packed, err := i.pack()
		if err != nil {
			return fmt.Errorf("%w: install Debian's tini, and run `make test-nodes`", err)
		}
		if err := n.load(ctx, bytes.NewReader(packed)); err != nil {
			return err
		}
	}
	return n.LoadBaton(ctx, BatonImage)
}

// LoadBaton gives the node what `make image` last wrote, under a name.
func (n *Node) LoadBaton(ctx context.Context, name string) error {
	image, err := os.Open(filepath.Join(n.cluster.fleet.root, "dist", "baton.tar"))
	if err != nil {
		return err
	}
	defer image.Close()
	if err := n.load(ctx, image); err != nil {
		return err
	}
	_, err = n.Exec(ctx, "ctr", "--namespace=k8s.io", "images", "tag", "--force", "docker.io/library/baton:dev", name)
	return err
}

// LoadProgram gives the first node an image that holds one static program, at the root, and runs it.
func (c *Cluster) LoadProgram(ctx context.Context, name, program string) error {
	packed, err := image{name, []string{program}, imageConfig{User: user, Entrypoint: []string{"/" + filepath.Base(program)}}}.pack()
	if err != nil {
		return err
	}
	return c.load(ctx, bytes.NewReader(packed))
}

// LoadFiles gives the first node an image of these files, with no entry point. Its environment is a list of NAME=VALUE.
func (c *Cluster) LoadFiles(ctx context.Context, name string, files fstest.MapFS, environment ...string) error {
	packed, err := pack(name, files, imageConfig{User: user, Env: environment})
	if err != nil {
		return err
	}
	return c.load(ctx, bytes.NewReader(packed))
}

func (n *Node) load(ctx context.Context, image io.Reader) error {
	_, err := run(ctx, image, n.onNode("ctr", "--namespace=k8s.io", "images", "import", "-")...)
	return err
}

func (i image) pack() ([]byte, error) {
	files := fstest.MapFS{}
	for _, program := range i.programs {
		data, err := os.ReadFile(program)
		if err != nil {
			return nil, err
		}
		files[filepath.Base(program)] = &fstest.MapFile{Data: data, Mode: 0o555}
	}
	return pack(i.name, files, i.config)
}

// pack returns an image in the format of `docker save`.
func pack(name string, files fstest.MapFS, settings imageConfig) ([]byte, error) {
	layer, err := archive(files)
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	return archive(fstest.MapFS{
		"layer.tar": {Data: layer},
		"config.json": {Data: fmt.Appendf(nil,
			`{"os": "linux", "architecture": %q, "config": %s, "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`,
			runtime.GOARCH, config, sha256.Sum256(layer))},
		"manifest.json": {Data: fmt.Appendf(nil, `[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": [%q]}]`, name)},
	})
}

func archive(files fstest.MapFS) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	if err := w.AddFS(files); err != nil {
		return nil, err
	}
	err := w.Close()
	return out.Bytes(), err
}
