package console

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/clock"
)

const (
	// Sampling rests for restFactor times as long as it took, within these
	// bounds, so that it costs a large idle cluster next to nothing.
	leastRest, longestRest = 30 * time.Second, 10 * time.Minute
	restFactor             = 1000

	historyMs  = 24 * 60 * 60 * 1000
	maxSamples = 240
)

// sample is a topic's state from its time until the next sample's.
type sample struct {
	atMs, bytes int64
	dirtyRatio  float64
}

// history remembers topics' sizes and dirty ratios since this node started, for
// up to a day. Only changes are kept, so a quiet topic costs one sample.
type history struct {
	close func()

	mu sync.Mutex
	// samples is keyed by topic id: a topic created again starts afresh.
	samples map[string][]sample
}

func startHistory(c *clock.Clock, list func(context.Context) (admin.TopicList, error)) *history {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	h := &history{samples: map[string][]sample{}, close: func() { cancel(); running.Wait() }}
	running.Go(func() {
		for rest := leastRest; ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(rest):
			}
			began := time.Now()
			if topics, err := list(ctx); err == nil {
				h.observeAll(topics.Topics, c.NowMs())
			}
			rest = min(max(restFactor*time.Since(began), leastRest), longestRest)
		}
	})
	return h
}

// observeAll also forgets the topics that are gone.
func (h *history) observeAll(topics []admin.TopicSummary, nowMs int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	kept := make(map[string][]sample, len(topics))
	for _, topic := range topics {
		kept[topic.ID] = withSample(h.samples[topic.ID], topic, nowMs)
	}
	h.samples = kept
}

// observe records one topic and returns its samples, oldest first.
func (h *history) observe(topic admin.TopicSummary, nowMs int64) []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples[topic.ID] = withSample(h.samples[topic.ID], topic, nowMs)
	return slices.Clone(h.samples[topic.ID])
}

func withSample(samples []sample, topic admin.TopicSummary, nowMs int64) []sample {
	// A partial count would be drawn as a loss of data.
	if !topic.Complete {
		return samples
	}
	// Samples from the future are left by a clock that stepped back.
	samples = slices.DeleteFunc(samples, func(s sample) bool { return s.atMs > nowMs })
	if n := len(samples); n == 0 || samples[n-1].bytes != topic.Bytes || samples[n-1].dirtyRatio != topic.DirtyRatio {
		samples = append(samples, sample{nowMs, topic.Bytes, topic.DirtyRatio})
	}
	for len(samples) > 1 && samples[1].atMs <= nowMs-historyMs {
		samples = samples[1:]
	}
	samples[0].atMs = max(samples[0].atMs, nowMs-historyMs)
	if len(samples) > maxSamples {
		samples = thinned(samples)
	}
	return samples
}

// thinned drops the sample that held for the shortest time, which changes the
// picture least. The first and the last stay.
func thinned(samples []sample) []sample {
	held := func(i int) int64 { return samples[i+1].atMs - samples[i].atMs }
	shortest := 1
	for i := 2; i < len(samples)-1; i++ {
		if held(i) < held(shortest) {
			shortest = i
		}
	}
	return slices.Delete(samples, shortest, shortest+1)
}
