// Package manifests embeds what kubectl baton installs.
package manifests

import "embed"

// Files holds the kustomization in base, the witness's files and the roles for an operator and a team.
//
//go:embed base witness example/operator.yaml example/team.yaml
var Files embed.FS
