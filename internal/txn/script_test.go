package txn

import (
	"errors"
	"testing"
	"time"

	"github.com/winnow/winnow/internal/journal"
	"github.com/winnow/winnow/internal/journal/journaltest"
	"github.com/winnow/winnow/internal/meta"
)

const testID = "id"

// TestScripts plays the transactions in testdata, all under one transactional
// id. Each client is named by the script, and remembers its producer id and
// epoch. Markers stay undelivered until the script says "delivered".
func TestScripts(t *testing.T) {
	journaltest.Scripts(t, func(t *testing.T) func(*journaltest.Command) {
		p := &player{clients: map[string]Producer{}}
		p.Bench = journaltest.NewBench(t, func() *machine {
			return &machine{
				maxTimeoutMs: 900_000, expirationMs: time.Hour.Milliseconds(),
				transactions: map[string]*transaction{}, deliver: p.deliver,
			}
		})
		return func(c *journaltest.Command) {
			if p.c = c; !p.Run(c) {
				p.Step(p.play)
			}
		}
	})
}

type player struct {
	*journaltest.Bench[*machine]
	c       *journaltest.Command
	clients map[string]Producer
	lastID  int64
}

func (p *player) deliver(_ string, marker Marker, partitions []meta.TopicPartition) {
	kind := map[bool]string{true: "commit", false: "abort"}[marker.Commit]
	p.c.Printf("%s markers as %v to %v", kind, marker.Producer, partitions)
}

func (p *player) play(s *journal.Step) {
	m, c := p.Machine, p.c
	switch t := m.transactions[testID]; c.Name {
	case "delivered":
		m.complete(s, testID)
	case "describe":
		c.Printf("%s as %v in %v", t.state, t.producer, t.sortedPartitions())
	case "exhaust":
		t.producer.Epoch = lastClientEpoch
		t.store(s)
		p.clients[c.Subject] = t.producer
	default:
		next, err := p.request(s)
		if errors.Is(err, errNoSpareID) {
			p.lastID++
			m.spareIDs = append(m.spareIDs, p.lastID)
			next, err = p.request(s)
		}
		if next == noProducer {
			c.Printf("%s", journaltest.Outcome(err))
			return
		}
		if c.Printf("ok %v", next); !c.Has("lost") {
			p.clients[c.Subject] = next
		}
	}
}

func (p *player) request(s *journal.Step) (Producer, error) {
	m, c := p.Machine, p.c
	producer, known := p.clients[c.Subject]
	if !known {
		producer = noProducer
	}
	producer.Epoch = int16(c.Int("epoch", int32(producer.Epoch)))
	tp := meta.TopicPartition{Topic: c.Text("topic", "a")}
	switch c.Name {
	case "init":
		return m.initProducer(s, testID, c.Int("timeout-ms", 10_000), producer)
	case "add":
		return noProducer, m.addPartitions(s, testID, producer, []meta.TopicPartition{tp}, c.Has("v2"))
	case "verify":
		return noProducer, m.verify(testID, producer, tp)
	case "commit", "abort":
		return m.end(s, testID, producer, c.Name == "commit", c.Has("v2"))
	}
	panic("unknown command " + c.Name)
}
