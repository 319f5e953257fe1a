//go:build !linux

package sweep

// allocate returns zeroed slots and the function that frees them.
func allocate(slots int) ([]digest, func()) { return make([]digest, slots), func() {} }
