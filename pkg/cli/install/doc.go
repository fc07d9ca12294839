// Package install writes the files that set a fleet up. It reaches no cluster.
//
// A [Tree] is two folders: one for Git, and one of private keys. What is known
// about the fleet is in fleet.yaml (fleetfile.go), settings.yaml (settings.go)
// and the CAs' keys (keys.go). The rest is made from those and from the embedded
// manifests (render.go), each time that the tree is saved.
//
// [Tree.Set] adds and changes members, and rotate.go replaces their certificates.
// Nothing is written until [Tree.Save], so a refusal changes nothing.
package install
