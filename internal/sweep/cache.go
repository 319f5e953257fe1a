package sweep

// A sweep of a long history would push what consumers read out of the page cache.
// So it takes out again what it brought in and does not expect to read twice.

// noteCold must come before the sweep reads or prefetches any of seg, which may be nil.
func (seg *segment) noteCold() {
	if seg != nil && seg.Bytes > aheadBytes {
		cached, known := seg.file.CachedBytes()
		seg.cold = known && cached < seg.Bytes/2
	}
}

// evictIfDone follows the marking of seg. The spill may yet show a dead record in
// it, which then costs a second read from the disk.
func (m *marker) evictIfDone(seg *segment) {
	if !seg.cold {
		return
	}
	if readAgain := m.Erase != nil || m.parts > 1 || seg.litter || m.touched(seg.first, seg.next); !readAgain {
		seg.file.Evict()
	}
}
