//go:build amd64 || arm64

package sweep

// prefetch asks the processor for two cache lines, and does not wait for them.
//
//go:noescape
func prefetch(tags *uint64, digests *digest)
