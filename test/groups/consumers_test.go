package groups

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/test/harness"
)

// quick makes heartbeats frequent, as they pace every rebalance.
var quick = []string{"group.consumer.heartbeat.interval.ms=100", "group.min.session.timeout.ms=500"}

var protocols = map[string][]kgo.Opt{
	"eager":       {kgo.Balancers(kgo.RangeBalancer())},
	"cooperative": {kgo.Balancers(kgo.CooperativeStickyBalancer())},
	"consumer":    {kgo.ServerSideBalancer()},
}

func eachProtocol(t *testing.T, test func(*testing.T, []kgo.Opt)) {
	t.Parallel()
	for name, protocol := range protocols {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}

// consumer polls in the background, and commits what it has read.
type consumer struct {
	client *kgo.Client
	done   chan struct{}

	mu     sync.Mutex
	values []string
	owned  map[int32]bool
	losses int // partitions that were revoked or lost
}

func consume(t *testing.T, at *harness.Endpoint, group, topic string, opts ...kgo.Opt) *consumer {
	c := &consumer{done: make(chan struct{}), owned: map[int32]bool{}}
	track := func(owned bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
			c.mu.Lock()
			defer c.mu.Unlock()
			for _, p := range partitions[topic] {
				if c.owned[p] = true; !owned {
					delete(c.owned, p)
					c.losses++
				}
			}
		}
	}
	c.client = at.Client(append([]kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.HeartbeatInterval(100 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond), kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.OnPartitionsAssigned(track(true)), kgo.OnPartitionsRevoked(track(false)), kgo.OnPartitionsLost(track(false)),
	}, opts...)...)
	go c.poll(t.Context())
	t.Cleanup(c.close)
	return c
}

func (c *consumer) poll(ctx context.Context) {
	defer close(c.done)
	for {
		fetches := c.client.PollFetches(ctx)
		if fetches.IsClientClosed() || ctx.Err() != nil {
			c.client.AllowRebalance()
			return
		}
		if records := fetches.Records(); len(records) > 0 {
			_ = c.client.CommitRecords(ctx, records...) // a failure shows as records read twice
			c.mu.Lock()
			for _, r := range records {
				c.values = append(c.values, string(r.Value))
			}
			c.mu.Unlock()
		}
		c.client.AllowRebalance()
	}
}

func (c *consumer) close() {
	c.client.Close()
	<-c.done
}

func (c *consumer) state() (values []string, owned []int32, losses int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.values), slices.Sorted(maps.Keys(c.owned)), c.losses
}

// awaitSharing waits until the consumers hold every partition once, evenly.
func awaitSharing(t *testing.T, partitions int, consumers ...*consumer) {
	t.Helper()
	harness.Eventually(t, func() error {
		var all []int32
		for i, c := range consumers {
			_, owned, _ := c.state()
			if all = append(all, owned...); len(owned) != partitions/len(consumers) {
				return fmt.Errorf("consumer %d has partitions %v", i, owned)
			}
		}
		if slices.Sort(all); len(slices.Compact(all)) != partitions {
			return errors.New("a partition has two owners")
		}
		return nil
	})
}

// awaitValues waits until the consumers have read exactly these between them.
func awaitValues(t *testing.T, want []string, consumers ...*consumer) {
	t.Helper()
	harness.Eventually(t, func() error {
		var got []string
		for _, c := range consumers {
			values, _, _ := c.state()
			got = append(got, values...)
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("read %v, want %v", got, want)
		}
		return nil
	})
}

// spread writes two records to each partition, and returns their values.
func spread(at *harness.Endpoint, topic string, partitions int32, label string) (values []string) {
	var records []*kgo.Record
	for i := range 2 * partitions {
		values = append(values, fmt.Sprint(label, i))
		records = append(records, &kgo.Record{Partition: i % partitions, Value: []byte(values[i])})
	}
	at.Produce(topic, records...)
	return values
}

func committed(t *testing.T, at *harness.Endpoint, group string) (total int64, err error) {
	client := at.Client() // the shared one would keep dialling a coordinator that has died
	defer client.Close()
	offsets, err := kadm.NewClient(client).FetchOffsets(t.Context(), group)
	offsets.Each(func(o kadm.OffsetResponse) { total += o.At })
	return total, errors.Join(err, offsets.Error())
}

func awaitCommitted(t *testing.T, at *harness.Endpoint, group string, want int64) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got, err := committed(t, at, group); err != nil || got != want {
			return errors.Join(err, fmt.Errorf("the offsets of %s add up to %d, want %d", group, got, want))
		}
		return nil
	})
}

func awaitListed(t *testing.T, at *harness.Endpoint, want string) {
	t.Helper()
	harness.Eventually(t, func() error {
		var got []string
		for _, g := range at.Request(kmsg.NewPtrListGroupsRequest()).(*kmsg.ListGroupsResponse).Groups {
			got = append(got, g.Group+" "+g.GroupType+" "+g.GroupState)
		}
		if strings.Join(got, ", ") != want {
			return fmt.Errorf("listed %q, want %q", got, want)
		}
		return nil
	})
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}
