// Package imports holds the product's code to the import rules of docs/architecture.md.
package imports
