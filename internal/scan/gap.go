package scan

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// emptyAnswersToCheck is how often a fetch comes back empty before a gap is suspected.
const emptyAnswersToCheck = 3

var errEmptyAnswer = errors.New("the broker answers with no records and no error, " +
	"though the log goes on; a read from remote storage may be timing out")

// checkGap returns nil if an empty answer means that the log has nothing in [from, end).
//
// Kafka answers so when compaction has removed a log's last batches, and also when
// it cannot read them in time. The protocol does not tell the two apart, so a gap
// is believed only if nothing else that the broker says speaks against it.
func (k *Kafka) checkGap(ctx context.Context, topic string, partition int32, from, end int64) error {
	admin := kadm.NewClient(k.client)
	listed := func(list func(context.Context, ...string) (kadm.ListedOffsets, error)) (int64, error) {
		offsets, err := list(ctx, topic)
		offset, ok := offsets.Lookup(topic, partition)
		switch {
		case !ok:
			return 0, errors.Join(errEmptyAnswer, err)
		case errors.Is(offset.Err, kerr.UnsupportedVersion):
			return -1, nil // An older broker has nothing to say.
		}
		return offset.Offset, offset.Err
	}
	localStart, err := listed(admin.ListLocalLogStartOffsets)
	if err != nil {
		return err
	}
	newest, err := listed(admin.ListMaxTimestampOffsets)
	if err != nil {
		return err
	}
	isRemote, hasRecord := from < localStart, from <= newest && newest < end
	if isRemote || hasRecord || !mayBeCompacted(ctx, admin, topic) {
		return errEmptyAnswer
	}
	return nil
}

// mayBeCompacted is true too if the user may not see the topic's policy.
func mayBeCompacted(ctx context.Context, admin *kadm.Client, topic string) bool {
	described, err := admin.DescribeTopicConfigs(ctx, topic)
	if err != nil || len(described) != 1 {
		return errors.Is(err, kerr.TopicAuthorizationFailed)
	}
	return slices.ContainsFunc(described[0].Configs, func(setting kadm.Config) bool {
		return setting.Key == "cleanup.policy" && strings.Contains(setting.MaybeValue(), "compact")
	})
}
