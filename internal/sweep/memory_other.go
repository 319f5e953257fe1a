//go:build !linux

package sweep

// allocate returns zeroed slots and the function that frees them.
func allocate[T digest | uint64 | byte](slots int) ([]T, func()) {
	return make([]T, slots), func() {}
}
