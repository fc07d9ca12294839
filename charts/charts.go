// Package charts embeds the Helm chart, for kubectl baton init.
package charts

import "embed"

// Files holds the chart without its links base and certs, which go:embed cannot follow.
//
//go:embed baton/Chart.yaml baton/values.yaml baton/values.schema.json baton/templates/*
var Files embed.FS
