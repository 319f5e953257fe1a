// Package settings tests, on the built binary, how a broker is given its
// settings, which ones it refuses, and what it logs of changes.
package settings
