package errcode

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestOf(t *testing.T) {
	diskFull := &fs.PathError{Op: "write", Path: "x.log", Err: syscall.ENOSPC}
	for name, tc := range map[string]struct {
		err  error
		want int16
	}{
		"nil":            {nil, 0},
		"bare code":      {kerr.OffsetOutOfRange, 1},
		"wrapped":        {fmt.Errorf("append: %w", New(kerr.InvalidRecord, "null key")), 87},
		"outermost wins": {New(kerr.NotCoordinator, "write: %w", kerr.NotLeaderForPartition), 16},
		"deadline":       {context.DeadlineExceeded, 7},
		"file system":    {diskFull, 56},
		"anything else":  {errors.New("boom"), -1},
	} {
		if got := Of(tc.err); got != tc.want {
			t.Errorf("%s: got code %d, want %d", name, got, tc.want)
		}
	}
}

func TestErrorSurvivesAResponse(t *testing.T) {
	sent := New(kerr.InvalidConfig, "retention.ms must be at least %d", -1)
	got := FromResponse(Of(sent), Message(sent))
	if !errors.Is(got, kerr.InvalidConfig) || got.Error() != "retention.ms must be at least -1" {
		t.Errorf("got %v", got)
	}
	if err := FromResponse(Of(nil), Message(nil)); err != nil {
		t.Errorf("success became %v", err)
	}
}
