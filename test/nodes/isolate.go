package nodes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

// hostNetwork is the variable that names the network namespace that Isolate left.
const hostNetwork = "BATON_NODES_HOST_NETWORK"

// Isolate starts this program afresh in a new network namespace, and returns nil there.
func Isolate() error {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return errors.New("real nodes need Linux and root")
	}
	current, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return err
	}
	if left := os.Getenv(hostNetwork); left != "" && left != current {
		return nil
	}
	for _, program := range []string{"containerd", "ctr", "runc", "nft", "ip", "nsenter", "/usr/lib/cni/ptp"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w: install the packages that CONTRIBUTING.md names", err)
		}
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.Setenv(hostNetwork, current); err != nil {
		return err
	}
	return syscall.Exec(unshare, append([]string{unshare, "--net", self}, os.Args[1:]...), os.Environ())
}

// A cgroup is a directory in one hierarchy. In cgroup v2 it names no controllers.
type cgroup struct{ controllers, dir string }

// cgroups says where a new cgroup of that name goes. In v1 that is below this
// process's own. In v2 those cannot hand controllers down, so it is at the top.
func cgroups(name string) ([]cgroup, error) {
	const top = "/sys/fs/cgroup"
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var v1 []cgroup
	for line := range strings.Lines(string(own)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); fields[1] != "" {
			v1 = append(v1, cgroup{fields[1], filepath.Join(top, strings.TrimPrefix(fields[1], "name="), fields[2], name)})
		}
	}
	if len(v1) == 0 {
		return []cgroup{{dir: filepath.Join(top, name)}}, nil
	}
	return v1, nil
}

// removeCgroups is a script that waits until the cgroups in its arguments are empty, and removes them.
const removeCgroups = `
for cgroup; do
	tries=600
	while [ -d "$cgroup" ] && ! find "$cgroup" -depth -type d -delete 2>/dev/null; do
		[ $((tries -= 1)) -gt 0 ] || { echo "cannot remove $cgroup" >&2; exit 1; }
		sleep 0.1
	done
done
`

// A cleaner removes cgroups and a directory once its pipe closes, which it does
// however this process ends. It has a session of its own, to outlive an interrupt.
type cleaner struct {
	cmd  *exec.Cmd
	pipe io.Closer
}

func startCleaner(dir string, cgroups []string) (*cleaner, error) {
	script := `read line; dir=$1; shift` + removeCgroups + `rm -rf --one-file-system "$dir"`
	cmd := exec.CommandContext(context.Background(), "sh", append([]string{"-c", script, "cleaner", dir}, cgroups...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Stderr = os.Stderr
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return &cleaner{cmd, pipe}, cmd.Start()
}

func (j *cleaner) finish() error {
	j.pipe.Close()
	return j.cmd.Wait()
}
