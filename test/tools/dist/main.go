// Command dist writes a release. It is `make dist`.
package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/baton-k8s/baton/pkg/cli/install"
	"github.com/baton-k8s/baton/test/tools"
)

type release struct {
	version, push       string
	platforms, programs []string
	trimpath            bool
	// root is the checkout, stage gathers the release, and work holds what is built for it.
	root, stage, work string
}

func main() {
	var r release
	flag.StringVar(&r.version, "version", "", "the release's version, such as v1.2.3")
	flag.StringVar(&r.push, "push", "", "push the image to this `registry/repository:tag`")
	flag.BoolVar(&r.trimpath, "trimpath", false, "keep this machine's paths out of the programs; no earlier build is then reused")
	platforms := flag.String("platforms", "", "OS/ARCH of each build, separated by spaces")
	programs := flag.String("programs", "", "what the image holds, separated by spaces")
	flag.Parse()
	r.platforms, r.programs = strings.Fields(*platforms), strings.Fields(*programs)
	var err error
	if r.root, err = tools.Root(); err == nil {
		err = r.write(context.Background(), filepath.Join(r.root, "dist"))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// versionForm suits both Helm and an image's tag.
var versionForm = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

// write replaces the version's folder in dist, but only once the whole release is built.
func (r release) write(ctx context.Context, dist string) (err error) {
	if !versionForm.MatchString(r.version) {
		return fmt.Errorf("the version %q needs the form v1.2.3 or v1.2.3-rc.1", r.version)
	}
	manifest, err := install.Shared(cmp.Or(r.push, "baton:"+r.version))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dist, 0o755); err != nil {
		return err
	}
	if r.work, err = os.MkdirTemp(dist, ".work-"); err != nil {
		return err
	}
	defer os.RemoveAll(r.work)
	r.stage = filepath.Join(r.work, "release")
	if err := os.Mkdir(r.stage, 0o755); err != nil {
		return err
	}
	chart, chartErr := install.Chart(r.version)
	chartName := "baton-" + strings.TrimPrefix(r.version, "v") + ".tgz"
	if err := errors.Join(chartErr, r.writeFile("baton.yaml", []byte(manifest)), r.writeFile(chartName, chart)); err != nil {
		return err
	}
	if err := r.buildPrograms(ctx); err != nil {
		return err
	}
	out := filepath.Join(dist, r.version)
	if err := r.writeChecksums(); err != nil {
		return err
	}
	if err := os.RemoveAll(out); err != nil {
		return err
	}
	fmt.Println("The release is in", out)
	return os.Rename(r.stage, out)
}

func (r release) writeFile(name string, data []byte) error {
	return os.WriteFile(filepath.Join(r.stage, name), data, 0o644)
}

func (r release) goTool(ctx context.Context, env []string, args ...string) error {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = r.root, append(os.Environ(), env...), os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("go %s: %w", strings.Join(args, " "), err)
	}
	return nil
}

// buildPrograms builds the plugin for each platform, and for Linux the witness and the image too.
func (r release) buildPrograms(ctx context.Context) error {
	var inImage []string
	for _, platform := range r.platforms {
		system, arch, found := strings.Cut(platform, "/")
		if !found {
			return fmt.Errorf("the platform %q needs the form OS/ARCH", platform)
		}
		suffix := "_" + system + "_" + arch
		dir := filepath.Join(r.work, suffix)
		args := []string{
			"build", fmt.Sprint("-trimpath=", r.trimpath), "-o", dir + "/",
			"-ldflags=-s -w -X github.com/baton-k8s/baton/pkg/cli.release=" + r.version, "./cmd/kubectl-baton",
		}
		archives := map[string]string{"kubectl-baton" + suffix + ".tar.gz": "kubectl-baton"}
		switch system {
		case "windows":
			archives = map[string]string{"kubectl-baton" + suffix + ".zip": "kubectl-baton.exe"}
		case "linux":
			archives["baton-witness"+suffix+".tar.gz"] = "gossip"
			for _, program := range r.programs {
				args, inImage = append(args, "./cmd/"+program), append(inImage, filepath.Join(dir, program))
			}
		}
		fmt.Println("Building for", platform)
		if err := r.goTool(ctx, []string{"CGO_ENABLED=0", "GOOS=" + system, "GOARCH=" + arch}, args...); err != nil {
			return err
		}
		for name, program := range archives {
			if err := r.packProgram(name, filepath.Join(dir, program)); err != nil {
				return err
			}
		}
	}
	if len(inImage) == 0 {
		return nil
	}
	return r.goTool(ctx, nil, append([]string{
		"-C", "test/tools/image", "run", ".", "-oci", "-tar", filepath.Join(r.stage, "baton-image.tar"), "-name", "baton:" + r.version, "-push", r.push,
	}, inImage...)...)
}

func (r release) writeChecksums() error {
	entries, err := os.ReadDir(r.stage)
	if err != nil {
		return err
	}
	var sums []byte
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(r.stage, entry.Name()))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), entry.Name())
	}
	return r.writeFile("SHA256SUMS", sums)
}
