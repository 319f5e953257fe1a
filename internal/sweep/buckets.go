package sweep

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

// bucketWorker is what one core needs to judge spilled entries.
type bucketWorker struct {
	blockReader
	offering
}

// finish judges what was spilled. No key is in two buckets, so they need no order.
func (k *keys) finish(ctx context.Context, cores func() int) error {
	var workers [maxWorkers]bucketWorker
	for k.spill != nil {
		if err := k.spill.seal(); err != nil {
			return errors.Join(errOverflow, err)
		}
		if len(k.spill.ready) == 0 {
			break
		}
		err := k.judgeSmallBuckets(ctx, cores, &workers)
		if err == nil && len(k.spill.ready) > 0 {
			err = k.judgeLargeBucket(cores, &workers)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// judgeSmallBuckets gives each core a part of the table, and the buckets that cannot
// overflow such a part.
func (k *keys) judgeSmallBuckets(ctx context.Context, cores func() int, workers *[maxWorkers]bucketWorker) error {
	count := cores()
	parts := make([]keys, count)
	for i := range parts {
		parts[i] = keys{table: k.table.part(i, count), dead: k.dead, firstDirty: k.firstDirty, shared: true}
	}
	buckets := k.spill.takeUpTo(ordinal(parts[0].table.capacity()))
	return inTurns(func() int { return min(cores(), count) }, len(buckets), func(worker, job int, _ *turn) error {
		parts[worker].restart(buckets[job].entries)
		runs := slices.Collect(slices.Chunk(buckets[job].blocks, runBlocks))
		for i, run := range runs {
			if job+count < len(buckets) {
				k.spill.prefetch(buckets[job+count].blocks, i, len(runs))
			}
			entries, err := workers[worker].read(k.spill.file, run)
			if err != nil {
				return errors.Join(errOverflow, err)
			}
			if len(parts[worker].fill(entries)) > 0 {
				return errOverflow
			}
		}
		return ctx.Err()
	})
}

// judgeLargeBucket uses the whole table. What overflows it spills into further buckets.
func (k *keys) judgeLargeBucket(cores func() int, workers *[maxWorkers]bucketWorker) error {
	b := k.spill.next()
	k.restart(b.entries)
	runs, following := slices.Collect(slices.Chunk(b.blocks, runBlocks)), k.spill.following()
	return inTurns(cores, len(runs), func(worker, job int, t *turn) error {
		w := &workers[worker]
		k.spill.prefetch(following, job, len(runs))
		entries, err := w.read(k.spill.file, runs[job])
		if err != nil {
			return errors.Join(errOverflow, err)
		}
		w.reset(entries)
		k.sift(&w.offering)
		if err = t.wait(); err == nil {
			_, err = k.offer(&w.offering)
		}
		return err
	})
}
