// Package monitoring embeds the alerts and the dashboard, for kubectl baton init.
package monitoring

import "embed"

// Files holds the kustomization.
//
//go:embed *.yaml dashboard.json
var Files embed.FS
