package audit

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/winnow/winnow/internal/scan"
)

// steadyLog is ten days of writing, 100 bytes a record, over random keys.
func steadyLog(records, keys int) []scan.Record {
	random := rand.New(rand.NewPCG(1, 2))
	log := make([]scan.Record, records)
	for i := range log {
		log[i] = record(fmt.Sprintf("%08d", random.IntN(keys)), strings.Repeat("v", 100-8-recordOverheadBytes), 10*dayMs*int64(records-i)/int64(records))
	}
	return log
}

func planOf(t *testing.T, topic Topic, settings string, sampleBytes int64) TopicForecast {
	t.Helper()
	forecast, err := Plan(t.Context(), clusterOf(Kafka, topic), Proposal{Settings: valuesOf(settings), SampleBytes: sampleBytes, Price: 1 << 30})
	if err != nil {
		t.Fatal(err)
	}
	return forecast.Topics[0]
}

func near(t *testing.T, what string, got int64, want, tolerance float64) {
	t.Helper()
	if math.Abs(float64(got)-want) > want*tolerance {
		t.Errorf("%s is %d, want %.0f", what, got, want)
	}
}

func TestRetentionDeletesWholeSegments(t *testing.T) {
	topic := topicOf("retention.ms=-1 segment.ms=3d", steadyLog(100_000, 1000))
	topic.Groups = []Position{{"slow", 0, 10_000}, {"fast", 0, 90_000}}
	for _, sampleBytes := range []int64{DefaultSampleBytes, 8 << 20} {
		// The segments end 7, 4 and 1 days ago, so five days of retention take only the first.
		got := planOf(t, topic, "retention.ms=5d", sampleBytes)
		tolerance := map[bool]float64{true: 0.01, false: 0.3}[got.SampledShare == 1]
		near(t, "the records deleted", got.DeleteNow.Records, 30_000, tolerance)
		near(t, "the bytes held", got.Holds.Bytes, 10e6, 0.001)
		if len(got.Groups) != 1 || got.Groups[0].Group != "slow" {
			t.Fatalf("groups that lose records: %v", got.Groups)
		}
		near(t, "the slow group's loss", got.Groups[0].UnreadRecords, 20_000, 1.5*tolerance)
	}
}

func TestTheLongRunFollowsTheRate(t *testing.T) {
	got := planOf(t, topicOf("retention.ms=-1 segment.ms=1d", steadyLog(100_000, 1000)), "retention.ms=5d", DefaultSampleBytes)
	near(t, "the daily intake", got.BytesPerDay, 1e6, 0.01)
	near(t, "the disk", *got.After.DiskBytes, 3*5.5e6, 0.01)
	near(t, "the cost", int64(*got.After.MonthlyCost), 3*5.5e6, 0.01)
	if got.Before.DiskBytes != nil || got.Before.ReplayMs != nil || *got.After.ReplayMs != 5*dayMs {
		t.Errorf("before %+v, after %+v", got.Before, got.After)
	}
	bySize := planOf(t, topicOf("retention.ms=-1 segment.ms=1d", steadyLog(100_000, 1000)), "retention.bytes=2MB", DefaultSampleBytes)
	near(t, "the replay under a size limit", *bySize.After.ReplayMs, 2*dayMs, 0.01)
}

func TestCompactionKeepsOneRecordAKey(t *testing.T) {
	for _, keys := range []int{100, 20_000, 10_000_000} {
		log := steadyLog(150_000, keys)
		distinct := map[string]bool{}
		for _, r := range log {
			distinct[string(r.Key)] = true
		}
		for _, sampleBytes := range []int64{DefaultSampleBytes, 14 << 20} {
			got := planOf(t, topicOf("retention.ms=-1", log), "cleanup.policy=compact", sampleBytes)
			near(t, fmt.Sprintf("what stays of %d keys, from %.0f%% of the log,", keys, 100*got.SampledShare),
				got.Holds.Records-got.DeleteNow.Records, float64(len(distinct)), 0.15)
		}
	}
}

func TestTheMinimumLagProtectsYoungRecords(t *testing.T) {
	got := planOf(t, topicOf("retention.ms=-1", steadyLog(10_000, 10)), "cleanup.policy=compact min.compaction.lag.ms=2d", DefaultSampleBytes)
	near(t, "the records deleted", got.DeleteNow.Records, 7990, 0.001)
}

func TestADefaultLeavesOverridesAlone(t *testing.T) {
	plain, pinned := topicOf("", steadyLog(100, 10)), topicOf("", steadyLog(100, 10))
	pinned.Name, pinned.Overrides = "pinned", map[string]bool{"cleanup.policy": true}
	forecast, err := Plan(t.Context(), clusterOf(Kafka, plain, pinned), Proposal{Settings: valuesOf("cleanup.policy=compact"), AsDefaults: true, SampleBytes: 1 << 20})
	if err != nil || len(forecast.Topics) != 1 || !slices.Equal(forecast.Kept, []string{"pinned"}) || forecast.DeleteNow.Records != 90 {
		t.Errorf("got %+v, error %v", forecast, err)
	}
}
