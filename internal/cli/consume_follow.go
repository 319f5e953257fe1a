package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/internal/scan"
)

// tail prints records as they arrive, until it is interrupted or satisfied. In
// a group, a record is committed only after it has been written out.
func (c *consumeCommand) tail(cmd *cobra.Command, s *session, topic kadm.TopicDetail) error {
	ctx := cmd.Context()
	options, err := c.tailOptions(ctx, s, topic.Topic)
	if err != nil {
		return err
	}
	client, err := s.newClient(options...)
	if err != nil {
		return err
	}
	defer leave(ctx, client)

	// A member that rejoins starts from its last commit, which may be behind what it has printed.
	next := map[int32]int64{}
	waiting := false
	for !c.satisfied() {
		fetches := client.PollRecords(ctx, int(max(c.limit-c.printed, 0)))
		if ctx.Err() != nil {
			return nil
		}
		for record := range fetches.RecordsAll() {
			waiting = false
			if record.Offset < next[record.Partition] {
				continue
			}
			next[record.Partition] = record.Offset + 1
			if err := c.print(scan.FromKafka(record)); err != nil && !errors.Is(err, scan.ErrStop) {
				return err
			}
		}
		if err := c.printer.flush(); err != nil {
			return err
		}
		client.MarkCommitRecords(fetches.Records()...)
		for _, failure := range fetches.Errors() {
			if !rejoins(failure.Err) {
				return c.tailFailure(topic.Topic, failure.Err)
			}
			if !waiting {
				cause := errors.Unwrap(failure.Err).Error()
				notef(cmd, "Waiting to join group %s again: %s", printable(c.group), printable(cause))
			}
			waiting = true
		}
	}
	return nil
}

// assignment is where to read, by topic and partition.
type assignment = map[string]map[int32]kgo.Offset

func (c *consumeCommand) tailOptions(ctx context.Context, s *session, topic string) ([]kgo.Opt, error) {
	options := []kgo.Opt{kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart())}
	offsets := map[int32]kgo.Offset{}
	if c.group == "" || c.from != (startingPoint{}) {
		spans, err := c.spans(ctx, s, topic, "")
		if err != nil {
			return nil, err
		}
		for partition, span := range spans {
			offsets[partition] = kgo.NewOffset().At(span.from)
		}
	}
	if c.group == "" {
		return append(options, kgo.ConsumePartitions(assignment{topic: offsets})), nil
	}
	// --from is fixed now. Worked out again at a rejoin, "end" would skip what came in between.
	fromWhereItBegan := func(_ context.Context, assigned assignment) (assignment, error) {
		for partition, offset := range assigned[topic] {
			began, known := offsets[partition]
			if committed := offset.EpochOffset().Offset >= 0; known && !committed {
				assigned[topic][partition] = began
			}
		}
		return assigned, nil
	}
	return append(options, kgo.ConsumerGroup(c.group), kgo.ConsumeTopics(topic), kgo.AutoCommitMarks(),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.AdjustFetchOffsetsFn(fromWhereItBegan)), nil
}

// rejoins reports whether an error only says that the member has lost its place in
// the group, as when the coordinator restarts. The client then joins again by itself.
func rejoins(err error) bool {
	lost, ok := errors.AsType[*kgo.ErrGroupSession](err)
	if !ok {
		return false
	}
	code, coded := errors.AsType[*kerr.Error](lost.Err)
	return !coded || code.Retriable || code == kerr.UnknownMemberID || code == kerr.IllegalGeneration ||
		code == kerr.RebalanceInProgress || code == kerr.FencedMemberEpoch || code == kerr.StaleMemberEpoch
}

func (c *consumeCommand) tailFailure(topic string, err error) error {
	if _, ok := errors.AsType[*kgo.ErrGroupSession](err); ok && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return refusal("group "+c.group, err, "")
	}
	return refusal("topic "+topic, err, "")
}

// leave closes a client, which commits its marks. After an interrupt it does not
// wait long for a coordinator that is down.
func leave(ctx context.Context, client *kgo.Client) {
	patience, giveUp := outlast(ctx, stopGrace)
	go func() {
		client.Close()
		giveUp()
	}()
	<-patience.Done()
}
