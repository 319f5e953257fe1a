package audit

import "math"

// steadyBytes is a partition's average size in the long run, when it is written
// at bytesPerMs, holds heldBytes today and liveBytes of them are latest values.
// It is infinite if the partition grows for ever.
func (r rules) steadyBytes(bytesPerMs, heldBytes, liveBytes float64) float64 {
	// Data leaves a segment at a time, so on average half of one is overdue.
	segmentBytes := min(float64(r.segmentBytes()), bytesPerMs*float64(r.segmentSpanMs()))
	size := math.Inf(1)
	if bytesPerMs == 0 {
		size = heldBytes
	}
	if r.ExpiresByTime() {
		size = min(size, bytesPerMs*float64(r.RetentionMs)+segmentBytes/2+r.awaitingRemoval(bytesPerMs))
	}
	if r.Delete && r.RetentionBytes >= 0 {
		size = min(size, float64(r.RetentionBytes)+segmentBytes/2+r.awaitingRemoval(bytesPerMs))
	}
	if r.Compact {
		// New bytes pile up until the dirty ratio or the lag starts a round.
		lagMs := r.MaxCompactionLagMs
		if r.ErasureDeadlineMs >= 0 {
			lagMs = min(lagMs, r.ErasureDeadlineMs)
		}
		dirtyBytes := max(segmentBytes, liveBytes*r.MinCleanableDirtyRatio/max(1-r.MinCleanableDirtyRatio, 0.01))
		size = min(size, liveBytes+min(dirtyBytes, bytesPerMs*float64(lagMs))/2+bytesPerMs*float64(r.MinCompactionLagMs))
	}
	return size
}

// awaitingRemoval is what has expired and is still on the disk. Winnow deletes
// by timer, and Kafka at its next check and after its delay.
func (r rules) awaitingRemoval(bytesPerMs float64) float64 {
	if !r.onKafka() {
		return 0
	}
	return bytesPerMs * (float64(r.CheckIntervalMs)/2 + float64(r.fileDelayMs))
}

// replayMs is how far back a partition surely has every record.
func (r rules) replayMs(bytesPerMs float64) float64 {
	reach := math.Inf(1)
	if r.ExpiresByTime() {
		reach = float64(r.RetentionMs)
	}
	if r.Delete && r.RetentionBytes >= 0 && bytesPerMs > 0 {
		reach = min(reach, float64(r.RetentionBytes)/bytesPerMs)
	}
	if r.Compact {
		reach = min(reach, float64(r.MinCompactionLagMs))
	}
	return reach
}
