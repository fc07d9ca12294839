package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// An App is a program that only `make test-apps` or `make bench` installs.
type App struct {
	tool    tool
	program string
}

// PostgreSQLPrefix is where an image must hold the directory of PostgreSQL, as that path is written into its programs.
const PostgreSQLPrefix = "/opt/postgresql"

// The programs of the suites in test/apps.
var (
	CoreDNS       = App{tool{name: "apps/coredns", module: "github.com/coredns/coredns", packages: "."}, "coredns"}
	CloudNativePG = App{tool{name: "apps/cloudnative-pg", module: "github.com/cloudnative-pg/cloudnative-pg", packages: "tool"}, "manager"}
	ExternalDNS   = App{tool{name: "apps/external-dns", module: "sigs.k8s.io/external-dns", packages: "tool"}, "external-dns"}
	ArgoCD        = App{tool{name: "apps/argo-cd", module: "github.com/argoproj/argo-cd/v3", packages: "tool"}, "cmd"}
	Redis         = App{tool{name: "apps/redis", conda: "8.8", condaPackages: []string{"redis-server"}}, "redis-server"}
	Kustomize     = App{tool{name: "apps/kustomize-controller", module: "github.com/fluxcd/kustomize-controller", packages: "tool"}, "kustomize-controller"}
	FluxSource    = App{tool{name: "apps/source-controller", module: "github.com/fluxcd/source-controller", packages: "tool"}, "source-controller"}
	// KEDA has the programs adapter and webhooks beside its operator.
	KEDA         = App{tool{name: "apps/keda", module: "github.com/kedacore/keda/v2", packages: "tool"}, "operator"}
	ArgoRollouts = App{tool{name: "apps/argo-rollouts", module: "github.com/argoproj/argo-rollouts", packages: "tool"}, "rollouts-controller"}
	PostgreSQL   = App{tool{name: "apps/postgresql", conda: "18", condaPackages: []string{"postgresql"}, condaPrefix: PostgreSQLPrefix}, "postgres"}
)

// Gatekeeper is the peer in the benchmark of admission, which installs it.
var Gatekeeper = App{tool{name: "apps/gatekeeper", module: "github.com/open-policy-agent/gatekeeper/v3", packages: "tool"}, "gatekeeper"}

// Install puts the app in the user's cache directory, unless it is there.
func (a App) Install(ctx context.Context, progress io.Writer) error {
	return a.tool.install(ctx, progress)
}

type installer func(context.Context, io.Writer) error

// suites says what each subtest of TestApps needs.
var suites = map[string][]installer{
	"argocd":   {ArgoCD.tool.install, Redis.tool.install},
	"flux":     {FluxSource.tool.install, Kustomize.tool.install},
	"keda":     {KEDA.tool.install},
	"rollouts": {ArgoRollouts.tool.install},
	"postgres": {PostgreSQL.tool.install, installBind, CloudNativePG.tool.install, ExternalDNS.tool.install},
}

// InstallApps installs the programs of the suites that a pattern selects. As for
// `go test -run`, what follows a slash selects within a suite.
func InstallApps(ctx context.Context, progress io.Writer, pattern string) error {
	pattern, _, _ = strings.Cut(pattern, "/")
	selected, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(suites))
	if !slices.ContainsFunc(names, selected.MatchString) {
		return fmt.Errorf("no suite matches %q: the suites are %s", pattern, strings.Join(names, ", "))
	}
	if err := CoreDNS.tool.install(ctx, progress); err != nil {
		return fmt.Errorf("installing the clusters' DNS: %w", err)
	}
	for _, name := range names {
		if !selected.MatchString(name) {
			continue
		}
		for _, install := range suites[name] {
			if err := install(ctx, progress); err != nil {
				return fmt.Errorf("installing the programs of the suite %s: %w", name, err)
			}
		}
	}
	return nil
}

// Find returns the path of the installed program, which is in the bin/ of the app's directory.
func (a App) Find() (string, error) {
	dir, _, err := a.tool.locate()
	if err != nil {
		return "", err
	}
	if !exists(dir) {
		return "", fmt.Errorf("%s is not in %s: run `make test-apps`", a.program, dir)
	}
	return filepath.Join(dir, "bin", a.program), nil
}

// Source returns the directory of the app's Go module, which holds its manifests. It needs no network once the app is built.
func (a App) Source(ctx context.Context) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, "go", "mod", "download", "-json", a.tool.module)
	cmd.Dir = filepath.Join(root, "test", "tools", a.tool.name)
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	var module struct{ Dir string }
	err = json.Unmarshal(out, &module)
	return module.Dir, err
}
