// Package groups tests consumer groups and transactions on the built binary,
// with a real client.
package groups
