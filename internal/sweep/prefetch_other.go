//go:build !amd64 && !arm64

package sweep

import "unsafe"

func prefetch(_, _ unsafe.Pointer) {}
