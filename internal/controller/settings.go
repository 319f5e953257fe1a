package controller

import (
	"context"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// Edit returns a resource's new overrides, and leaves the current ones as they
// are. It may run more than once. Its result is validated before it is stored.
type Edit func(current config.Values) (config.Values, error)

// AlterTopicSettings changes a topic's overrides atomically.
func (c *Controller) AlterTopicSettings(ctx context.Context, topic string, edit Edit, validateOnly bool) error {
	return c.updateAndSettle(ctx, func(d *meta.Draft) error {
		t := d.Topic(topic)
		if t == nil {
			return unknownTopic(topic)
		}
		values, err := edit(t.Settings)
		if err == nil {
			err = config.ValidateTopic(c.layers(&d.Image).WithTopic(values))
		}
		if err == nil && !validateOnly && !maps.Equal(values, t.Settings) {
			d.SetTopicSettings(topic, values)
		}
		return err
	})[0]
}

// AlterBrokerSettings changes one broker's live overrides atomically.
func (c *Controller) AlterBrokerSettings(ctx context.Context, node int32, edit Edit, validateOnly bool) error {
	return c.updateAndSettle(ctx, func(d *meta.Draft) (err error) {
		if d.Broker(node) == nil {
			return errcode.New(kerr.InvalidRequest, "broker %d is not registered", node)
		}
		layers := d.Layers(node, c.opts.Static)
		if layers.Broker, err = edit(layers.Broker); err == nil {
			err = config.ValidateDynamic(config.ScopeBroker, layers)
		}
		if err == nil {
			err = checkTopics(d, d.Layers(node, c.opts.Static), layers)
		}
		if err == nil && !validateOnly && !maps.Equal(layers.Broker, d.BrokerSettings(node)) {
			d.SetSettings(node, layers.Broker)
		}
		return err
	})[0]
}

// AlterClusterSettings changes the live defaults of all brokers atomically.
func (c *Controller) AlterClusterSettings(ctx context.Context, edit Edit, validateOnly bool) error {
	return c.updateAndSettle(ctx, func(d *meta.Draft) (err error) {
		layers := c.layers(&d.Image)
		if layers.Cluster, err = edit(layers.Cluster); err == nil {
			err = config.ValidateDynamic(config.ScopeCluster, layers)
		}
		if err == nil {
			err = checkTopics(d, c.layers(&d.Image), layers)
		}
		if err == nil && !validateOnly && !maps.Equal(layers.Cluster, d.ClusterSettings()) {
			d.SetSettings(meta.NoNode, layers.Cluster)
		}
		return err
	})[0]
}

// checkTopics refuses new defaults that contradict a topic's own settings, such
// as a minimum lag beyond its deadline. A topic that was at odds with the old
// ones does not stand in the way.
func checkTopics(d *meta.Draft, before, after config.Layers) error {
	for _, t := range d.Topics() {
		if len(t.Settings) == 0 {
			continue
		}
		if err := config.ValidateTopic(after.WithTopic(t.Settings)); err != nil && config.ValidateTopic(before.WithTopic(t.Settings)) == nil {
			return errcode.New(kerr.InvalidConfig, "this default does not suit topic %q: %w", t.Name, err)
		}
	}
	return nil
}
