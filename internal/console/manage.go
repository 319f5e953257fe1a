package console

import (
	"context"
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
)

func (c *Console) manage(r *request) (page, error) {
	topic, err := c.admin.Topic(r.Context(), r.who, r.topic)
	return r.tab("manage", "manage", topic), err
}

// manageTopic acts on one of the page's forms, unless its field is at fault.
func (c *Console) manageTopic(r *request, field string, action func(context.Context) (page, error)) (page, error) {
	if r.form.Failed() {
		return c.manage(r)
	}
	done, err := c.act(r, action)
	if errors.Is(err, kerr.UnknownTopicID) {
		r.form.unconfirm(field)
	}
	if r.form.blame(field, err) {
		return c.manage(r)
	}
	return done, nil
}

func (c *Console) growTopic(r *request) (page, error) {
	const field = "partitions"
	total := r.form.number(field, 1, math.MaxInt32, 0)
	if r.form.text(field) == "" {
		r.form.reject(field, "Give the new number of partitions.")
	}
	return c.manageTopic(r, field, func(ctx context.Context) (page, error) {
		err := c.admin.GrowTopic(ctx, r.who, r.topic, int32(total))
		return page{redirect: topicPath(r.topic) + "?done=grown"}, err
	})
}

func (c *Console) purgeTopic(r *request) (page, error) {
	const field = "confirm_purge"
	r.form.confirmed(field, r.topic)
	return c.manageTopic(r, field, func(ctx context.Context) (page, error) {
		purged, err := c.admin.Purge(ctx, r.who, r.topic)
		if len(purged.Notes) > 0 {
			purged.Partitions = nil // The page does not show them.
			return r.tab("manage", "purged", purged), err
		}
		return page{redirect: topicPath(r.topic) + "?done=purged"}, err
	})
}

func (c *Console) deleteTopic(r *request) (page, error) {
	const field = "confirm_delete"
	r.form.confirmed(field, r.topic)
	return c.manageTopic(r, field, func(ctx context.Context) (page, error) {
		err := c.admin.DeleteTopic(ctx, r.who, r.topic)
		return page{redirect: "/topics?done=deleted"}, err
	})
}
