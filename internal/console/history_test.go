package console

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/clock"
)

func TestHistoryKeepsADayOfChangesInBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c clock.Clock
		began := c.NowMs()
		quiet := admin.TopicSummary{ID: "quiet", Bytes: 5, Complete: true}
		growing := func() admin.TopicSummary {
			return admin.TopicSummary{ID: "growing", Bytes: c.NowMs() - began, Complete: true}
		}
		h := startHistory(&c, func(context.Context) (admin.TopicList, error) {
			return admin.TopicList{Topics: []admin.TopicSummary{quiet, growing()}}, nil
		})
		defer h.close()
		h.observe(admin.TopicSummary{ID: "deleted", Complete: true}, began)
		time.Sleep(30*time.Hour + time.Second)

		now := c.NowMs()
		if got := h.observe(quiet, now); !slices.Equal(got, []sample{{now - historyMs, 5, 0}}) {
			t.Errorf("a quiet topic has %v", got)
		}
		got := h.observe(growing(), now)
		if len(got) != maxSamples || got[0].atMs != now-historyMs || got[len(got)-1].atMs != now {
			t.Errorf("a busy topic has %d samples, from %v to %v", len(got), got[0], got[len(got)-1])
		}
		if got := h.observe(admin.TopicSummary{ID: "deleted"}, now); len(got) > 0 {
			t.Errorf("a deleted topic has %v", got)
		}
	})
}

func TestChartStepsToTheRightEdge(t *testing.T) {
	c := sizeChart([]sample{{atMs: 0, bytes: 4096}, {atMs: 60_000, bytes: 1024}}, 120_000)
	if c.Line != "M0.0 0.0H300.0V75.0H600" || c.Top != "4 KiB" || c.Latest != "1 KiB" || c.Span != "2m" {
		t.Errorf("got %+v", c)
	}
}
