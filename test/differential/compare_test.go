//go:build interop

package differential

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/winnow/winnow/test/harness"
)

var brokerSettings = []string{
	"log.cleaner.backoff.ms=50", "log.initial.task.delay.ms=100",
	"group.consumer.assignment.interval.ms=0", "controller.quorum.append.linger.ms=0",
}

// A scenario draws its requests from the session's random source. While two
// brokers answer alike, it therefore asks them the same.
type scenario func(s *session)

func TestWinnowAnswersAsKafkaDoes(t *testing.T) {
	kafka, subject := harness.Kafka.NewNode(t, brokerSettings...), harness.Subject().NewNode(t, brokerSettings...)
	kafka.Launch()
	subject.Start()
	kafka.WaitReady()
	brokers := [2]*harness.Node{kafka, subject}
	shared := sharedVersions(advertised(kafka), advertised(subject))
	for _, node := range brokers {
		node.CreateTopic(barrierTopic, 1, 1)
		awaitCoordinators(t, node)
	}

	compare := func(t *testing.T, play scenario) {
		first, last := seedRange(t)
		for seed := first; seed <= last; seed++ {
			t.Run(fmt.Sprint(seed), func(t *testing.T) { compareOnce(t, brokers, shared, seed, play) })
		}
	}
	// Broker settings reach every topic, so these run alone.
	t.Run("defaults", func(t *testing.T) { compare(t, playBrokerConfigs) })
	for name, play := range map[string]scenario{
		"topics": playTopics, "configs": playTopicConfigs, "log": playLog, "idempotence": playIdempotence,
		"offsets": playOffsets, "classic": playClassicGroup, "rebalances": playRebalances, "consumer": playConsumerGroup,
		"transactions": playTransactions, "cleaning": playCleaning, "sessions": playFetchSessions, "operations": playOperations,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			compare(t, play)
		})
	}
}

func seedRange(t *testing.T) (first, last uint64) {
	seeds := os.Getenv("WINNOW_TEST_SEEDS")
	if seeds == "" {
		return 1, 12
	}
	if _, err := fmt.Sscanf(seeds, "%d-%d", &first, &last); err != nil {
		t.Fatalf("WINNOW_TEST_SEEDS=%s is not from-to: %v", seeds, err)
	}
	return first, last
}

func compareOnce(t *testing.T, brokers [2]*harness.Node, versions versionTable, seed uint64, play scenario) {
	_, name, _ := strings.Cut(t.Name(), "/")
	began := time.Now()
	var transcripts [2][]exchange
	var playing sync.WaitGroup
	for i, node := range brokers {
		playing.Go(func() {
			s := newSession(node, versions, seed, strings.ReplaceAll(name, "/", "")+"x", began)
			err := harness.Run(t.Context(), func(t harness.T) {
				s.connect(t)
				play(s)
			})
			transcripts[i] = append(s.transcript, exchange{"end of the scenario", []string{fmt.Sprint(err)}})
			if err != nil && node == brokers[0] {
				t.Errorf("the scenario does not run on Kafka: %v", err)
			}
		})
	}
	playing.Wait()

	// Past the first difference the brokers' states may differ too.
	kafka, winnow := transcripts[0], transcripts[1]
	for i := range min(len(kafka), len(winnow)) {
		if want, got := kafka[i].answer, winnow[i].answer; !slices.Equal(want, got) {
			t.Fatalf("after:\n%s\nDIFFERENT: %s\n(-Kafka +Winnow)\n%s%s",
				recount(kafka[max(0, i-8):i]), kafka[i].question, linesMissingFrom(got, want, "-"), linesMissingFrom(want, got, "+"))
		}
	}
	if os.Getenv("WINNOW_TEST_TRANSCRIPT") != "" {
		t.Log(recount(kafka))
	}
}

func recount(exchanges []exchange) string {
	var text strings.Builder
	for _, e := range exchanges {
		fmt.Fprintf(&text, "> %.700s\n  %.500s\n", e.question, strings.Join(e.answer, " "))
	}
	return text.String()
}

func linesMissingFrom(others, lines []string, mark string) string {
	var text strings.Builder
	for _, line := range lines {
		if !slices.Contains(others, line) {
			fmt.Fprintln(&text, mark, line)
		}
	}
	return text.String()
}
