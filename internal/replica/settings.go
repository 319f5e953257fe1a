package replica

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/storage"
)

// limits is the broker's settings as this package uses them.
type limits struct {
	maxLag, followerWait, followerTimeout         time.Duration
	followerPartitionBytes, followerResponseBytes int32
	responseBytes, sessionSlots                   int
	leaderRate, followerRate                      int64
	producerExpiryMs, producerCheckMs             int64
}

func limitsFrom(l config.Layers) *limits {
	return &limits{
		maxLag:                 duration(config.ReplicaLagMaxMs.In(l)),
		followerWait:           duration(int64(config.ReplicaFetchWaitMaxMs.In(l))),
		followerTimeout:        duration(int64(config.ReplicaSocketTimeoutMs.In(l))),
		followerPartitionBytes: int32(config.ReplicaFetchMaxBytes.In(l)),
		followerResponseBytes:  int32(config.ReplicaFetchResponseMaxBytes.In(l)),
		responseBytes:          config.FetchMaxBytes.In(l),
		sessionSlots:           config.FetchSessionSlots.In(l),
		leaderRate:             config.LeaderThrottledRate.In(l),
		followerRate:           config.FollowerThrottledRate.In(l),
		producerExpiryMs:       int64(config.ProducerIDExpirationMs.In(l)),
		producerCheckMs:        int64(config.ProducerIDExpirationCheckIntervalMs.In(l)),
	}
}

// duration converts a setting, which may be too large for a time.Duration.
func duration(ms int64) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(ms, century.Milliseconds())) * time.Millisecond
}

// topic is what the local partitions of one topic share.
type topic struct {
	name     string
	id       meta.TopicID
	settings atomic.Pointer[topicSettings]
	// standingAside holds the numbers of offline partitions that are being reported.
	standingAside sync.Map
	// These keep a misbehaving producer from flooding the log.
	warnExpired, warnNullText rate.Sometimes
}

func newTopic(t *meta.Topic) *topic {
	const warningInterval = 10 * time.Minute
	return &topic{
		name:         t.Name,
		id:           t.ID,
		warnExpired:  rate.Sometimes{Interval: warningInterval},
		warnNullText: rate.Sometimes{Interval: warningInterval},
	}
}

type topicSettings struct {
	config.Topic
	log storage.Settings
	// grown says that keys may have moved between the partitions.
	grown                              bool
	leaderThrottled, followerThrottled partitionSet
}

func settingsOf(t *meta.Topic, broker config.Layers, node int32) *topicSettings {
	layers := broker.WithTopic(t.Settings)
	s := &topicSettings{
		Topic:             layers.TopicSettings(),
		grown:             len(t.Growths()) > 0,
		leaderThrottled:   throttledOn(node, config.LeaderThrottledReplicas.In(layers)),
		followerThrottled: throttledOn(node, config.FollowerThrottledReplicas.In(layers)),
	}
	s.log = storage.SettingsFor(s.Topic)
	s.log.Retention = policy.Settings{Topic: s.Topic, CheckIntervalMs: config.RetentionCheckIntervalMs.In(layers)}
	s.log.Essential = t.Internal()
	return s
}

func (s *topicSettings) rules(nowMs int64) batch.Rules {
	rules := batch.Rules{
		NowMs:                nowMs,
		MaxBytes:             int(s.MaxMessageBytes),
		MaxDecompressedBytes: int(s.MaxDecompressedBytes),
		RequireKey:           s.Compact,
		LogAppendTime:        s.LogAppendTime,
		BeforeMaxMs:          s.TimestampBeforeMaxMs,
		AfterMaxMs:           s.TimestampAfterMaxMs,
		Compression:          s.Compression,
	}
	if s.Delete && s.RetentionMs >= 0 {
		rules.ExpiredBeforeMs = max(nowMs-s.RetentionMs, 0)
	}
	return rules
}

// partitionSet is some partitions of a topic, or all of them.
type partitionSet struct {
	all  bool
	some map[int32]bool
}

func (s partitionSet) has(partition int32) bool { return s.all || s.some[partition] }

// throttledOn picks node's partitions from a list of partition:broker pairs.
func throttledOn(node int32, pairs []string) partitionSet {
	var set partitionSet
	for _, pair := range pairs {
		if pair == "*" {
			return partitionSet{all: true}
		}
		left, right, _ := strings.Cut(pair, ":")
		partition, partitionErr := strconv.ParseInt(left, 10, 32)
		broker, brokerErr := strconv.ParseInt(right, 10, 32)
		if partitionErr != nil || brokerErr != nil || int32(broker) != node {
			continue
		}
		if set.some == nil {
			set.some = map[int32]bool{}
		}
		set.some[int32(partition)] = true
	}
	return set
}
