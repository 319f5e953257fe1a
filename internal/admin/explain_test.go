package admin_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/policy"
)

var histories = flag.Uint64("histories", 24, "how many random histories to hold explain against")

// margin is far below any setting here, and far above the real time that a step takes.
const margin = 2 * time.Minute

func randomSettings(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	return "cleanup.policy=" + pick("delete", "compact", "compact,delete") +
		" retention.ms=" + pick("-1", "9h", "2d") + " segment.ms=" + pick("2h", "7d") +
		" min.compaction.lag.ms=" + pick("0", "0", "1h") + " max.compaction.lag.ms=" + pick("unlimited", "3h", "20h") +
		" delete.retention.ms=" + pick("1h", "1d") + " erasure.deadline.ms=" + pick("-1", "-1", "4h") +
		" min.cleanable.dirty.ratio=" + pick("0.1", "0.9")
}

// Nothing changes before the time that explain gives for the next duty, that duty
// is done when it is promised, and each record is gone by the time given for it.
func TestTheCleanerKeepsTheTimesThatExplainGives(t *testing.T) {
	t.Parallel()
	for seed := range *histories {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, b := rand.New(rand.NewPCG(seed, 0)), start(t)
			settings := randomSettings(random)
			t.Log(settings)
			b.create("t", settings)
			keys := []string{"a", "b", "c"}
			for range 1 + random.IntN(12) {
				b.write("t", keys[random.IntN(len(keys))], []string{"", "v", "v"}[random.IntN(3)])
				b.Advance(time.Duration(random.IntN(3)*random.IntN(4)) * 37 * time.Minute)
			}
			goneBy := map[int64]time.Time{}
			for _, key := range keys {
				for _, version := range call[admin.KeyHistory](b, "POST /topics/t/history", map[string]string{"key": key}).Versions {
					if version.GoneBy != nil {
						goneBy[version.Record.Offset] = *version.GoneBy
					}
				}
			}
			followDuties(b, goneBy)
		})
	}
}

func followDuties(b broker, goneBy map[int64]time.Time) {
	partition := func() admin.Partition { return call[admin.Explanation](b, "GET /topics/t/explain", nil).Details[0] }
	requireGone := func(by time.Time) {
		for _, offset := range offsetsOf(call[admin.RecordPage](b, "GET /topics/t/records", nil).Records) {
			if at, promised := goneBy[offset]; promised && at.Add(margin).Before(by) {
				b.t.Fatalf("offset %d was to be gone by %s, and stays until %s", offset, at, by)
			}
		}
	}
	for range 100 {
		before := partition()
		duty := before.NextDuty
		if duty == nil {
			requireGone(b.Now().AddDate(1, 0, 0))
			return
		}
		if wait := duty.StartsAt.Sub(b.Now()) - margin; wait > 0 {
			b.Advance(wait)
			if early := partition(); early.Records != before.Records || early.SegmentCount != before.SegmentCount || early.CleanOffset != before.CleanOffset {
				b.t.Fatalf("ahead of %+v the partition went from %+v to %+v", duty, before, early)
			}
			requireGone(duty.StartsAt)
		}
		b.Advance(max(duty.StartsAt.Sub(b.Now()), 0) + policy.GraceMs*time.Millisecond)
		after := partition()
		if slices.ContainsFunc(after.Duties, func(d admin.Duty) bool { return d.Text == duty.Text && d.StartsAt.Equal(duty.StartsAt) }) || len(after.Overdue) > 0 {
			b.t.Fatalf("%+v was not done: %+v", duty, after)
		}
	}
	b.t.Fatal("the duties never end")
}
