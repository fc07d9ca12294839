// Package docs tests the Markdown files of the checkout: that every YAML and Rego
// example works, and that every link and reference to a page leads somewhere.
//
// No example is skipped. To add a new sort of YAML fragment, add a case to checkDocument.
package docs
