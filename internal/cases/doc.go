// Package cases tests the engine against the kinds of fault that users report
// against tools that apply manifests. It has only tests.
package cases
