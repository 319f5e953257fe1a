package admin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/scan"
)

const (
	defaultBrowseLimit = 50
	maxBrowseLimit     = 1000
	// pageBytes ends a page early. Its first record may be larger.
	pageBytes           = 2 << 20
	recordOverheadBytes = 100
	// maxServedBytes bounds a record, unless its topic takes larger batches. As
	// JSON it can take six times as much, in several copies.
	maxServedBytes = 8 << 20
	// snapshotMemoryBytes holds over half a million short keys; more take more passes.
	snapshotMemoryBytes = 64 << 20
	scansAtOnce         = 2
	writeTimeout        = 15 * time.Second
)

// LastRecords as a Browse's Offset asks for the end of the partition.
const LastRecords = -1

// Browse says which records to show: from a time if there is one, else from an offset.
type Browse struct {
	Partition   int32  `json:"partition"`
	Offset      int64  `json:"offset"`
	TimestampMs *int64 `json:"timestamp_ms"`
	Limit       int    `json:"limit"`
}

// RecordPage is a page of committed records. Offsets from From to Next that no
// record has were compacted away, erased, aborted, or hold transaction markers.
type RecordPage struct {
	From int64 `json:"from_offset"`
	scan.Page
}

// readRequest with no Limit is limited by pageBytes alone.
type readRequest struct {
	Topic topicRef `json:"topic"`
	Browse
	// PastOpenTransactions reads on to the high watermark.
	PastOpenTransactions bool `json:"past_open_transactions"`
}

// Records needs Read on the topic.
func (s *Service) Records(ctx context.Context, who auth.Identity, name string, browse Browse) (RecordPage, error) {
	topic, err := s.userTopic(who, name, auth.Read)
	switch {
	case err != nil:
		return RecordPage{}, err
	case browse.Limit < 0 || browse.Limit > maxBrowseLimit:
		return RecordPage{}, invalidField("limit", "the limit must be between 1 and %d", maxBrowseLimit)
	case browse.Offset < LastRecords:
		return RecordPage{}, invalidField("offset", "an offset cannot be negative")
	}
	browse.Limit = cmp.Or(browse.Limit, defaultBrowseLimit)
	return s.readPage(ctx, readRequest{Topic: refer(topic), Browse: browse})
}

func (s *Service) readPage(ctx context.Context, request readRequest) (page RecordPage, err error) {
	err = acrossFailover(ctx, func() error {
		leader, err := s.leaderOf(request.Topic, request.Partition)
		if err == nil {
			page, err = s.read(ctx, leader, request)
		}
		return err
	})
	return page, err
}

func (s *Service) readHere(ctx context.Context, request readRequest) (RecordPage, error) {
	p, err := s.led(request.Topic, request.Partition)
	if err != nil {
		return RecordPage{}, err
	}
	from, iso := batch.Offset(request.Offset), replica.ReadAcknowledged
	if !request.PastOpenTransactions {
		iso = replica.ReadCommitted
		if from, err = firstOffset(ctx, p, request.Browse); err != nil {
			return RecordPage{}, err
		}
	}
	page := RecordPage{From: int64(from), Page: scan.Page{Records: []scan.Record{}, Next: -1}}
	size := 0
	end, err := p.ScanRecords(ctx, from, iso, func(r batch.Record) error {
		if size >= pageBytes || request.Limit > 0 && len(page.Records) == request.Limit {
			page.Next = int64(r.Offset)
			return replica.ErrStop
		}
		if err := checkServable(p, r.Offset, r.Size()); err != nil {
			if len(page.Records) == 0 {
				return err
			}
			page.Next = int64(r.Offset)
			return replica.ErrStop
		}
		record := scan.Record{Partition: request.Partition, Offset: int64(r.Offset), TimestampMs: r.TimestampMs, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
		for _, header := range r.Headers() {
			record.Headers = append(record.Headers, scan.Header{Key: header.Key, Value: bytes.Clone(header.Value)})
		}
		page.Records, size = append(page.Records, record), size+sizeOf(record)
		return nil
	})
	page.Start, page.End = int64(p.Offsets().Start), int64(end)
	if page.Next < 0 {
		page.Next = page.End
	}
	if damage, ok := errors.AsType[*replica.DamageError](err); ok && len(page.Records) > 0 {
		// It is the next page that fails.
		page.Next, err = int64(damage.First), nil
	}
	return page, err
}

// checkServable refuses a record that only compression let in.
func checkServable(p *replica.Partition, offset batch.Offset, size int) error {
	if limit := max(p.Settings().MaxMessageBytes, maxServedBytes); int64(size) > limit {
		return errcode.New(kerr.MessageTooLarge, "the record at offset %d of %s has %d bytes, and HTTP serves at most %d: "+
			"read it with winnow consume, or raise max.message.bytes", offset, p.Name(), size, limit)
	}
	return nil
}

func sizeOf(record scan.Record) int {
	size := recordOverheadBytes + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += recordOverheadBytes + len(header.Key) + len(header.Value)
	}
	return size
}

func firstOffset(ctx context.Context, p *replica.Partition, browse Browse) (batch.Offset, error) {
	offsets := p.Offsets()
	switch {
	case browse.TimestampMs != nil:
		const anyEpoch = -1
		listed, err := p.ListOffset(max(*browse.TimestampMs, 0), replica.ReadCommitted, anyEpoch)
		if listed.Offset < 0 {
			return offsets.LastStable, err
		}
		return listed.Offset, err
	case browse.Offset == LastRecords:
		return startOfLast(ctx, p, browse.Limit)
	}
	return max(offsets.Start, min(batch.Offset(browse.Offset), offsets.LastStable)), nil
}

// startOfLast finds the offset of the nth record from the end. Gaps hide how far
// back that is, so it looks twice as far each time.
func startOfLast(ctx context.Context, p *replica.Partition, n int) (batch.Offset, error) {
	offsets := p.Offsets()
	for reach := batch.Offset(n); ; {
		from := max(offsets.Start, offsets.LastStable-reach)
		recent, count := make([]batch.Offset, n), 0
		_, err := p.ScanRecords(ctx, from, replica.ReadCommitted, func(r batch.Record) error {
			recent[count%n] = r.Offset
			count++
			return nil
		})
		if damage, ok := errors.AsType[*replica.DamageError](err); ok {
			// The last records are those after it.
			offsets.Start = damage.Next
			continue
		}
		if count >= n {
			return recent[count%n], err
		}
		if err != nil || from == offsets.Start {
			return from, err
		}
		reach *= 2
	}
}

// source is a topic's records, read from whichever node leads each partition.
type source struct {
	service *Service
	topic   topicRef
	// limit, unless it is 0, keeps pages short for a reader that wants few records.
	limit                int
	pastOpenTransactions bool
}

func (r source) Read(ctx context.Context, partition int32, from int64) (scan.Page, error) {
	page, err := r.service.readPage(ctx, readRequest{r.topic, Browse{Partition: partition, Offset: from, Limit: r.limit}, r.pastOpenTransactions})
	return page.Page, err
}

// Snapshot visits the latest committed record of every key that is not deleted.
// It needs Read on the topic.
func (s *Service) Snapshot(ctx context.Context, who auth.Identity, name string, visit func(scan.Record) error) error {
	topic, err := s.userTopic(who, name, auth.Read)
	if err != nil {
		return err
	}
	return s.inTurn(ctx, func() error {
		records := source{service: s, topic: refer(topic), pastOpenTransactions: true}
		return scan.Snapshot(ctx, records, int32(len(topic.Partitions)), snapshotMemoryBytes, visit)
	})
}

// inTurn runs a long scan once fewer than scansAtOnce are running.
func (s *Service) inTurn(ctx context.Context, run func() error) error {
	select {
	case s.scans <- struct{}{}:
		defer func() { <-s.scans }()
		return run()
	case <-ctx.Done():
		return ctx.Err()
	}
}

type writeRequest struct {
	Topic  topicRef    `json:"topic"`
	Record scan.Record `json:"record"`
}

type writeResult struct {
	Offset      int64 `json:"offset"`
	TimestampMs int64 `json:"timestamp_ms"`
}

// Produce writes one record with acks=all, and returns it as it was stored. An
// unset partition follows from the key, and an unset timestamp is now. It needs
// Write on the topic.
func (s *Service) Produce(ctx context.Context, who auth.Identity, name string, record scan.Record) (scan.Record, error) {
	topic, err := s.userTopic(who, name, auth.Write)
	if err != nil {
		return scan.Record{}, err
	}
	if record.Key == nil && s.opts.Controller.TopicLayers(topic).TopicSettings().Compact {
		return scan.Record{}, invalidField("key", "topic %s is compacted, so a record needs a key", name)
	}
	if record.Partition == scan.Unset {
		record.Partition = choosePartition(topic, record.Key)
	}
	if record.TimestampMs == scan.Unset {
		record.TimestampMs = s.opts.Clock.NowMs()
	}
	leader, err := s.leaderOf(refer(topic), record.Partition)
	if err != nil {
		return scan.Record{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	// Never repeated: after a failure the record may have been written all the same.
	written, err := s.write(ctx, leader, writeRequest{refer(topic), record})
	record.Offset, record.TimestampMs = written.Offset, written.TimestampMs
	return record, err
}

func choosePartition(topic *meta.Topic, key []byte) int32 {
	if key == nil {
		return rand.Int32N(int32(len(topic.Partitions)))
	}
	return scan.HomePartition(key, int32(len(topic.Partitions)))
}

func (s *Service) writeHere(ctx context.Context, request writeRequest) (writeResult, error) {
	record := request.Record
	p, err := s.led(request.Topic, record.Partition)
	if err != nil {
		return writeResult{}, err
	}
	var headers []batch.Header
	for _, header := range record.Headers {
		headers = append(headers, batch.Header(header))
	}
	var builder batch.Builder
	builder.Add(record.TimestampMs, record.Key, record.Value, headers...)
	const allReplicas = -1
	appended, err := p.Append(ctx, replica.Write{Batch: builder.Build(), Origin: replica.FromClient, Acks: allReplicas})
	if err != nil {
		return writeResult{}, err
	}
	result := writeResult{int64(appended.Base), record.TimestampMs}
	if appended.LogAppendTimeMs >= 0 {
		result.TimestampMs = appended.LogAppendTimeMs
	}
	return result, appended.Wait(ctx)
}
