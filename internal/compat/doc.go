// Package compat has the tests that keep the exported API as it was released,
// and the library free of what only the CLI and the tests need.
package compat
