package sweep

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const hugePageBytes = 2 << 20

// allocate returns zeroed slots and the function that frees them. A large array
// lives outside the heap: it goes back to the system as the sweep ends, does not
// raise the collector's target, and can have huge pages, which random probes need.
func allocate[T digest | uint64 | byte](slots int) ([]T, func()) {
	if size := slots * int(unsafe.Sizeof(*new(T))); size >= hugePageBytes {
		memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
		if err == nil {
			_ = unix.Madvise(memory, unix.MADV_HUGEPAGE) // only speed depends on it
			return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), slots), func() { _ = unix.Munmap(memory) }
		}
	}
	return make([]T, slots), func() {}
}
