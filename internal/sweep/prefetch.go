//go:build amd64 || arm64

package sweep

// prefetch asks the processor for a group's word of tags and its two cache lines of digests.
//
//go:noescape
func prefetch(tags *uint64, digests *digest)
