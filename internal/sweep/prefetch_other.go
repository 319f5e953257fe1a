//go:build !amd64 && !arm64

package sweep

func prefetch(*uint64, *digest) {}
