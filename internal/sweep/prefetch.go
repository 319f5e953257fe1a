//go:build amd64 || arm64

package sweep

import "unsafe"

// prefetch asks the processor for two cache lines, and does not wait for them.
//
//go:noescape
func prefetch(first, second unsafe.Pointer)
