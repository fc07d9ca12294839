package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/baton-k8s/baton/test/host"
)

var errBusy = errors.New("a sandbox is already up in this directory: see `sandbox status`, or end it with `sandbox down`")

// lock locks the directory. The server inherits the lock and holds it until it
// exits, so unlike a file of process ids it cannot go stale.
func lock() (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errBusy
		}
		return nil, err
	}
	return file, nil
}

// emptyDir removes what an earlier sandbox left. It refuses a directory that no sandbox made.
func emptyDir() error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	if _, err := os.Stat(serverLog); err != nil && len(entries) > 0 {
		return fmt.Errorf("%s holds files that no sandbox made: move them, or work in another directory", dir)
	}
	for _, entry := range entries {
		if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func up(ctx context.Context) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	held, err := lock()
	if err != nil {
		return err
	}
	defer held.Close()
	if err := emptyDir(); err != nil {
		return err
	}
	log, err := os.Create(serverLog)
	if err != nil {
		return err
	}
	defer log.Close()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	server := exec.CommandContext(context.WithoutCancel(ctx), self, "serve")
	server.Stderr, server.ExtraFiles = log, []*os.File{held}
	server.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	progress, err := server.StdoutPipe()
	if err != nil {
		return err
	}
	if err := server.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = server.Process.Signal(syscall.SIGTERM) })()

	// The server closes its output when it is ready, or has failed.
	if _, err := io.Copy(os.Stdout, progress); err != nil {
		return err
	}
	fmt.Println()
	if err := ask(ctx, "status", ""); err != nil {
		_ = server.Process.Signal(syscall.SIGTERM)
		_ = server.Wait() // The log says more than the exit status.
		return fmt.Errorf("the sandbox did not start; its logs are in %s\n%s", dir, host.Tail(serverLog, 40))
	}
	fmt.Printf("\nTry: %s/bin/kubectl --kubeconfig %s --context us get failovergroups\n", dir, kubeconfig)
	return nil
}

func down(ctx context.Context) error {
	var held *os.File
	err := host.Wait(ctx, "the sandbox to stop", func(ctx context.Context) (err error) {
		if held, err = lock(); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if errors.Is(err, errBusy) {
			_ = ask(ctx, "down", "") // The lock tells when it is done.
		}
		return err
	})
	if err != nil || held == nil {
		return err
	}
	defer held.Close()
	if err := emptyDir(); err != nil {
		return err
	}
	return os.Remove(dir)
}

// ask has the server carry out an action, and prints its answer.
func ask(ctx context.Context, action, cluster string) error {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://sandbox/"+action+"?cluster="+url.QueryEscape(cluster), nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return errors.New("no sandbox is up in this directory: run `sandbox up`")
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return errors.New(strings.TrimSpace(string(body)))
	}
	_, err = os.Stdout.Write(body)
	return err
}
