package console

import (
	"context"
	"math"

	"github.com/winnow/winnow/internal/admin"
)

// firstSettings are offered when a topic is created; the rest can follow at once.
var firstSettings = []string{"cleanup.policy", "retention.ms", "max.compaction.lag.ms", "erasure.deadline.ms"}

func (c *Console) newTopic(*request) (page, error) {
	return page{Template: "create", Title: "Create a topic", Section: "topics", Data: policyChoices}, nil
}

func (c *Console) createTopic(r *request) (page, error) {
	f := r.form
	topic := admin.NewTopic{
		Name:              f.text("name"),
		Partitions:        int32(f.number("partitions", 1, math.MaxInt32, 0)),
		ReplicationFactor: int32(f.number("replication_factor", 1, math.MaxInt16, 0)),
		Settings:          map[string]string{},
	}
	for _, name := range firstSettings {
		if value := f.text(name); value != "" {
			topic.Settings[name] = value
		}
	}
	if f.Failed() {
		return c.newTopic(r)
	}
	done, err := c.act(r, func(ctx context.Context) (page, error) {
		_, err := c.admin.CreateTopic(ctx, r.who, topic)
		return page{redirect: topicPath(topic.Name) + "?done=created"}, err
	})
	if f.blame("", err) {
		return c.newTopic(r)
	}
	return done, nil
}
