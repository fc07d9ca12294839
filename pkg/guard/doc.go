// Package guard stops a pod when its cluster's lease ends, with no API server.
//
// The guard is a native sidecar that shares the pod's process namespace. Each
// second it asks gossip (client.go) how long the pod may run, and
// believes only a signed answer to that very question (package wire). State (state.go)
// is the pure core that turns answers and time into orders, and Run (run.go)
// carries them out: it signals the pod's processes (processes.go, mounts.go), and
// keeps the kubelet from starting them again by shutting a gate in its volume
// (volume.go). commands.go has what the kubelet runs beside the guard itself,
// and rehearse.go what it runs in place of an application in a rehearsal pod.
//
// The package imports only the standard library, pkg/clock, pkg/contract and pkg/guard/wire.
package guard
