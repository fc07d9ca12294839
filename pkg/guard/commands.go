package guard

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/baton-k8s/baton/pkg/clock"
)

// The guard program's commands. With none it runs the guard.
const (
	ProbeCommand    = "probe"
	PreStopCommand  = "leaving"
	InstallCommand  = "install"
	RehearseCommand = "rehearse"
)

// Probe is the guard's startup probe. Its error says why the application is held.
func Probe(dir string) error {
	boot, err := bootID()
	if err != nil {
		return err
	}
	v := volume(dir)
	r := v.load(boot)
	if r.State.Allows(clock.Now()) && v.has(Gate) {
		return nil
	}
	return fmt.Errorf("the application is held: %s", r.Why)
}

// PreStop is the guard's preStop hook. It runs until the application has exited,
// and its process shows the guard that the kubelet is stopping the pod.
func PreStop() error {
	processes, err := podProcesses()
	for err == nil && processes.applicationRuns() {
		time.Sleep(processPollInterval)
	}
	return err
}

// Install copies this program to a file, for a guard that runs in the application's image.
func Install(file string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	from, err := os.Open(self)
	if err != nil {
		return err
	}
	defer from.Close()
	// Init containers run again after a reboot, so the file may exist.
	fresh := file + ".new"
	to, err := os.Create(fresh)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err := errors.Join(err, to.Chmod(0o755), to.Close()); err != nil {
		return err
	}
	return os.Rename(fresh, file)
}
