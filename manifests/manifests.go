// Package manifests embeds what kubectl baton installs.
package manifests

import "embed"

// Files holds the kustomization in base, the witness's files and the operator's role.
//
//go:embed base witness example/operator.yaml
var Files embed.FS
