package guard

import (
	"path"
	"strings"
)

// A role says what kind of container a process is in. A pod has several guards
// if its containers differ in user or profile, and two of those may turn out to
// run as the same user. So permission to signal does not say whose a process is,
// but its mount table, which every user may read, does.
type role int

const (
	// ownContainer is behind this guard's gate. A process of unknown role counts as one of these.
	ownContainer role = iota
	// otherGuardsContainer is behind the gate of another guard of the pod.
	otherGuardsContainer
	// guardContainer is a guard, its probe or its hook.
	guardContainer
	// ungatedContainer is in a container that was added after the guards, as a mesh's proxy or a debug container is.
	ungatedContainer
)

// roleOf reads a process's mountinfo. ownVolume is the root of this guard's volume.
func roleOf(mountinfo []byte, ownVolume string) role {
	roots := mountRoots(mountinfo)
	facts, gated := roots[FactsPath]
	switch volume := path.Dir(facts); {
	case gated && path.Base(facts) == factsDir && volume != ownVolume && path.Dir(volume) == path.Dir(ownVolume):
		return otherGuardsContainer
	case gated, roots["/"] == "": // A process that has changed its root sees none of its container's mounts.
		return ownContainer
	case roots[VolumePath] != "":
		return guardContainer
	default:
		return ungatedContainer
	}
}

// mountRoots maps each mount point to the directory of its file system that is mounted there.
func mountRoots(mountinfo []byte) map[string]string {
	const root, mountPoint = 3, 4
	roots := map[string]string{}
	for line := range strings.Lines(string(mountinfo)) {
		if fields := strings.SplitN(line, " ", mountPoint+2); len(fields) > mountPoint {
			roots[fields[mountPoint]] = fields[root]
		}
	}
	return roots
}
