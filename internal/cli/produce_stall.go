package cli

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/words"
)

const (
	// stallTimeout is how long records may wait without any being acknowledged.
	// The client's own timeout counts from a record's timestamp, and would refuse a backfill.
	stallTimeout       = 30 * time.Second
	stallCheckInterval = 100 * time.Millisecond
	// diskQueryTimeout bounds a question that only adds to a message.
	diskQueryTimeout = 300 * time.Millisecond
)

// retryLog is a kgo.Logger that keeps the error with which a broker last refused a
// batch that will be sent again. The client tells of those in no other way.
type retryLog struct{ last atomic.Pointer[retry] }

type retry struct {
	code string
	at   time.Time
}

var retriedBatch = regexp.MustCompile(`retrying@[^(]*\(([A-Z_]+):`)

// Level implements kgo.Logger.
func (*retryLog) Level() kgo.LogLevel { return kgo.LogLevelDebug }

// Log implements kgo.Logger.
func (l *retryLog) Log(_ kgo.LogLevel, message string, fields ...any) {
	if message != "produced" {
		return
	}
	if found := retriedBatch.FindStringSubmatch(fmt.Sprint(fields...)); found != nil {
		l.last.Store(&retry{code: found[1], at: time.Now()})
	}
}

// stallWatch tells the user why a delivery does not advance, and ends it after
// stallTimeout or an interrupt.
type stallWatch struct {
	session  *session
	topic    kadm.TopicDetail
	delivery *delivery
	retries  *retryLog

	// cause is "" while none is known. code is the error that it explains.
	cause, code string
}

// run returns when the delivery has been given up, or has finished.
func (w *stallWatch) run(cmd *cobra.Command) {
	interrupted, cancel := outlast(cmd.Context(), stopGrace/2)
	defer cancel()
	ticker := time.NewTicker(stallCheckInterval)
	defer ticker.Stop()
	told := ""
	for {
		select {
		case <-w.delivery.stalled.Done():
			return
		case <-ticker.C:
		}
		waiting, length := w.delivery.stall()
		if waiting == 0 {
			continue
		}
		w.diagnose(length)
		switch {
		case interrupted.Err() != nil:
			w.giveUp("interrupted", waiting)
		case length >= stallTimeout:
			w.giveUp(fmt.Sprintf("no broker has acknowledged a record for %s", stallTimeout), waiting)
		case length >= quietSpell && w.cause != "" && w.code != told:
			notef(cmd, "Waiting, for up to %s: %s.", stallTimeout, printable(w.cause))
			told = w.code
		}
	}
}

func (w *stallWatch) giveUp(reason string, waiting int) {
	if w.cause != "" {
		reason += ": " + w.cause
	}
	w.delivery.giveUp(fmt.Errorf("%s; %s under way may or may not be written", reason, words.Count(waiting, "record")))
}

// diagnose looks at the refusals since the last acknowledgement.
func (w *stallWatch) diagnose(stall time.Duration) {
	last := w.retries.last.Load()
	switch {
	case last == nil || time.Since(last.at) > stall:
		w.cause, w.code = "", ""
	case last.code == w.code:
	case last.code == kerr.KafkaStorageError.Message:
		w.cause, w.code = "the broker's disk is full or failing ("+last.code+")"+w.fullestDisk(), last.code
	case strings.HasPrefix(last.code, kerr.NotEnoughReplicas.Message):
		w.cause, w.code = "fewer replicas are in sync than min.insync.replicas ("+last.code+")", last.code
	default:
		w.cause, w.code = "the broker answers "+last.code, last.code
	}
}

// fullestDisk names the one with the least room among those that hold the topic,
// if the user may know.
func (w *stallWatch) fullestDisk() string {
	ctx, cancel := context.WithTimeout(w.delivery.stalled, diskQueryTimeout)
	defer cancel()
	// A broker that does not answer is left out.
	dirs, _ := w.session.admin.DescribeAllLogDirs(ctx, kadm.TopicDetails{w.topic.Topic: w.topic}.TopicsSet())
	var fullest *kadm.DescribedLogDir
	for _, dir := range dirs.Sorted() {
		holdsTopic := dir.Err == nil && dir.TotalBytes > 0 && len(dir.Topics[w.topic.Topic]) > 0
		if holdsTopic && (fullest == nil || dir.UsableBytes < fullest.UsableBytes) {
			fullest = &dir
		}
	}
	if fullest == nil {
		return ""
	}
	return fmt.Sprintf(", and %s on broker %d has %s free of %s",
		fullest.Dir, fullest.Broker, config.FormatBytes(fullest.UsableBytes), config.FormatBytes(fullest.TotalBytes))
}
