package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/scan"
	"github.com/winnow/winnow/internal/words"
)

const (
	// lossTimeout bounds the counting of what a change deletes. What is left is then not known.
	lossTimeout = 30 * time.Second
	// previewTimeout is a little above a broker's own wait for the others.
	previewTimeout = 5 * time.Second
	topicsAtOnce   = 4
	// A topic is read for overwritten values up to either of these.
	maxScannedRecords = 1_000_000
	maxScannedBytes   = 256 << 20
)

// losses has a sentence for each thing that a change would delete now, or might.
// It is empty only if the change is known to delete nothing.
func (s *session) losses(ctx context.Context, change settingsChange, reached reach) []string {
	ctx, cancel := context.WithTimeout(ctx, lossTimeout)
	defer cancel()
	var preview map[string]admin.TopicEffect
	if slices.ContainsFunc(reached.topics, func(t reachedTopic) bool { return t.expiresByTime() || t.expiresBySize() }) {
		preview = s.preview(ctx, change)
	}
	byTopic := make([][]string, len(reached.topics))
	var counting errgroup.Group
	counting.SetLimit(topicsAtOnce)
	for i, topic := range reached.topics {
		counting.Go(func() error {
			byTopic[i] = s.lossesOf(ctx, topic, preview)
			return nil
		})
	}
	_ = counting.Wait() // A failure is a sentence.
	sentences := slices.Concat(byTopic...)
	if reached.hidden {
		sentences = append(sentences, "What would go from topics that this user may not describe is not known.")
	}
	return sentences
}

func (s *session) lossesOf(ctx context.Context, topic reachedTopic, preview map[string]admin.TopicEffect) []string {
	var sentences []string
	count := func(cause string, amountOf func(context.Context, reachedTopic) (string, error)) {
		amount, err := amountOf(ctx, topic)
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("counting took more than %s", lossTimeout)
		}
		if err != nil {
			sentences = append(sentences,
				fmt.Sprintf("How much %s would delete from %s is not known: %s.", cause, topic.Topic, err))
		} else if amount != "" {
			sentences = append(sentences, fmt.Sprintf("From %s, %s would now delete %s.", topic.Topic, cause, amount))
		}
	}
	effect, previewed := preview[topic.Topic]
	if previewed && effect.Records > 0 && (topic.expiresByTime() || topic.expiresBySize()) {
		sentences = append(sentences, fmt.Sprintf("From %s, retention would now delete %s (%s).",
			topic.Topic, words.Count(effect.Records, "record"), config.FormatBytes(effect.Bytes)))
	}
	if !previewed && topic.expiresByTime() {
		count("retention by time", s.pastRetentionTime)
	}
	if !previewed && topic.expiresBySize() {
		count("retention by size", s.pastRetentionSize)
	}
	if topic.compacts() {
		count("compaction", s.overwritten)
	}
	return sentences
}

// preview returns Winnow's own figures by topic, which rest on its segments. It
// returns nil where there are none or only some, and the offsets must then do.
func (s *session) preview(ctx context.Context, change settingsChange) map[string]admin.TopicEffect {
	ctx, cancel := context.WithTimeout(ctx, previewTimeout)
	defer cancel()
	api, err := s.api(ctx)
	if err != nil || change.target.scope == config.ScopeBroker {
		return nil
	}
	path := "/cluster/settings/preview"
	if change.target.scope == config.ScopeTopic {
		path = topicPath(change.target.name, "/settings/preview")
	}
	var preview admin.Preview
	err = api.call(ctx, http.MethodPost, path, admin.Change{Set: change.set, Reset: change.reset}, &preview)
	if err != nil || len(preview.Unreachable) > 0 {
		return nil
	}
	effects := map[string]admin.TopicEffect{}
	for _, effect := range preview.Topics {
		effects[effect.Topic] = effect
	}
	return effects
}

// span counts the offsets between two listings. It fails unless every partition is in both.
func (t reachedTopic) span(from, to func() (kadm.ListedOffsets, error)) (int64, error) {
	if err := t.checkLeaders(); err != nil {
		return 0, err
	}
	starts, startErr := from()
	ends, endErr := to()
	if err := cmp.Or(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return 0, err
	}
	var total int64
	for partition := range t.Partitions {
		start, hasStart := starts.Lookup(t.Topic, partition)
		end, hasEnd := ends.Lookup(t.Topic, partition)
		if !hasStart || !hasEnd {
			return 0, fmt.Errorf("partition %d gave no offsets", partition)
		}
		total += max(0, end.Offset-start.Offset)
	}
	return total, nil
}

func (t reachedTopic) checkLeaders() error {
	for _, partition := range t.Partitions.Sorted() {
		if partition.Leader < 0 {
			return fmt.Errorf("partition %d has no leader", partition.Partition)
		}
	}
	return t.Err
}

// pastRetentionTime is an upper bound: offsets may have gaps, and only whole segments go.
func (s *session) pastRetentionTime(ctx context.Context, topic reachedTopic) (string, error) {
	since := func(ms int64) func() (kadm.ListedOffsets, error) {
		return func() (kadm.ListedOffsets, error) { return s.admin.ListOffsetsAfterMilli(ctx, max(0, ms), topic.Topic) }
	}
	first := func() (kadm.ListedOffsets, error) { return s.admin.ListStartOffsets(ctx, topic.Topic) }
	if topic.before.Compact {
		first = since(0) // Its first record may lie far above the log start.
	}
	records, err := topic.span(first, since(time.Now().UnixMilli()-topic.after.RetentionMs))
	if err != nil || records == 0 {
		return "", err
	}
	age := config.FormatDurationMs(topic.after.RetentionMs)
	return fmt.Sprintf("up to %s older than %s", words.Count(records, "record"), age), nil
}

// pastRetentionSize is an upper bound too.
func (s *session) pastRetentionSize(ctx context.Context, topic reachedTopic) (string, error) {
	records, err := topic.span(
		func() (kadm.ListedOffsets, error) { return s.admin.ListStartOffsets(ctx, topic.Topic) },
		func() (kadm.ListedOffsets, error) { return s.admin.ListEndOffsets(ctx, topic.Topic) })
	if err != nil || records == 0 {
		return "", err
	}
	if topic.tiered {
		return "", errors.New("the broker does not tell its size in remote storage")
	}
	dirs, err := s.admin.DescribeAllLogDirs(ctx, kadm.TopicDetails{topic.Topic: topic.TopicDetail}.TopicsSet())
	sizes := map[int32]int64{}
	for _, broker := range dirs {
		broker.EachPartition(func(p kadm.DescribedLogDirPartition) { sizes[p.Partition] = max(sizes[p.Partition], p.Size) })
	}
	if len(sizes) < len(topic.Partitions) {
		return "", cmp.Or(refusal("its size", err, ""), errors.New("its size needs Describe on the cluster"))
	}
	var excess int64
	for _, size := range sizes {
		excess += max(0, size-topic.after.RetentionBytes)
	}
	if excess == 0 {
		return "", nil
	}
	return "up to " + config.FormatBytes(excess) + " of its oldest records", nil
}

// overwritten counts the records that the change would give to compaction.
func (s *session) overwritten(ctx context.Context, topic reachedTopic) (string, error) {
	if err := topic.checkLeaders(); err != nil {
		return "", err
	}
	nowMs := time.Now().UnixMilli()
	isProtected := func(settings config.Topic, timestampMs int64) bool {
		return !settings.Compact || settings.MinCompactionLagMs > 0 && timestampMs > nowMs-settings.MinCompactionLagMs
	}
	errTooLarge := errors.New("it is too large to read here; 'winnow plan' estimates it")
	source, seed := scan.NewKafka(s.kafka, topic.TopicDetail), maphash.MakeSeed()
	var lost, records, bytes int
	var err error
	for partition := int32(0); int(partition) < len(topic.Partitions) && err == nil; partition++ {
		timestamps := map[uint64]int64{} // of each key's last record so far
		_, err = scan.Range(ctx, source, partition, 0, math.MaxInt64, func(record scan.Record) error {
			records++
			bytes += len(record.Key) + len(record.Value)
			if records > maxScannedRecords || bytes > maxScannedBytes {
				return errTooLarge
			}
			if record.Key == nil {
				return nil
			}
			key := maphash.Bytes(seed, record.Key)
			if ms, seen := timestamps[key]; seen && isProtected(topic.before, ms) && !isProtected(topic.after, ms) {
				lost++
			}
			timestamps[key] = record.TimestampMs
			return nil
		})
	}
	if lost == 0 {
		return "", readFailure(topic.Topic, err)
	}
	amount := words.Count(lost, "overwritten value")
	if err != nil {
		amount = "at least " + amount
	}
	return amount, nil
}
