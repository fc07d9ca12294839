package tools

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
)

// releaseCommit is the released version of Baton. Today's members must work beside its members, and read all that it stores.
const releaseCommit = "242f85d52b43560eeef6b8bc0ff5fbcefa6c5d82"

// InstallRelease puts the released commit's source in the cache, with its programs in bin/. It needs git, and the repository's history.
func InstallRelease(ctx context.Context, progress io.Writer) error {
	dir, err := cacheDir("release-" + releaseCommit)
	if err != nil {
		return err
	}
	root, err := Root()
	if err != nil {
		return err
	}
	return createOnce(dir, func(checkout string) error {
		fmt.Fprintf(progress, "Compiling Baton %.7s into %s\n", releaseCommit, dir)
		scratch := filepath.Dir(checkout)
		archive := filepath.Join(scratch, "source.tar")
		if err := run(exec.CommandContext(ctx, "git", "-C", root, "archive", "--prefix="+filepath.Base(checkout)+"/", "--output="+archive, releaseCommit), progress); err != nil {
			return fmt.Errorf("%w\nIf this clone is shallow, run `git fetch --unshallow`", err)
		}
		if err := run(exec.CommandContext(ctx, "tar", "-C", scratch, "-xf", archive), progress); err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, "go", "-C", checkout, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "bin/",
			"./cmd/gossip", "./cmd/webhook", "./cmd/kubectl-baton"), progress)
	})
}

// FindRelease returns the directory that InstallRelease filled.
func FindRelease() (string, error) {
	dir, err := cacheDir("release-" + releaseCommit)
	if err == nil && !exists(dir) {
		err = fmt.Errorf("the released version is not in %s: run `make e2e-tools`", dir)
	}
	return dir, err
}
