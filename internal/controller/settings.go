package controller

import (
	"context"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// Edit returns a resource's new overrides, and leaves the current ones as they
// are. It may run more than once. Its result is validated before it is stored.
type Edit func(current config.Values) (config.Values, error)

// AlterTopicSettings changes a topic's overrides atomically.
func (c *Controller) AlterTopicSettings(ctx context.Context, topic string, edit Edit, validateOnly bool) error {
	var changed settingsChange
	err := c.updateAndSettle(ctx, func(d *meta.Draft) error {
		changed = settingsChange{}
		t := d.Topic(topic)
		if t == nil {
			return unknownTopic(topic)
		}
		values, err := edit(t.Settings)
		if err == nil {
			err = validateTopicSettings(topic, c.layers(&d.Image).WithTopic(values))
		}
		if err == nil && !validateOnly && !maps.Equal(values, t.Settings) {
			changed = settingsChange{t.Settings, values}
			d.SetTopicSettings(topic, values)
		}
		return err
	})[0]
	changed.record(ctx, err, "changed a topic's settings", "topic", topic)
	return err
}

// AlterBrokerSettings changes one broker's live overrides atomically.
func (c *Controller) AlterBrokerSettings(ctx context.Context, node int32, edit Edit, validateOnly bool) error {
	var changed settingsChange
	err := c.updateAndSettle(ctx, func(d *meta.Draft) (err error) {
		changed = settingsChange{}
		if d.Broker(node) == nil {
			return errcode.New(kerr.InvalidRequest, "broker %d is not registered", node)
		}
		before := d.Layers(node, c.opts.Static)
		after := before
		if after.Broker, err = edit(before.Broker); err == nil {
			err = validateDefaults(d, config.ScopeBroker, before, after)
		}
		if err == nil && !validateOnly && !maps.Equal(after.Broker, before.Broker) {
			changed = settingsChange{before.Broker, after.Broker}
			d.SetSettings(node, after.Broker)
		}
		return err
	})[0]
	changed.record(ctx, err, "changed a broker's settings", "broker", node)
	return err
}

// AlterClusterSettings changes the live defaults of all brokers atomically.
func (c *Controller) AlterClusterSettings(ctx context.Context, edit Edit, validateOnly bool) error {
	var changed settingsChange
	err := c.updateAndSettle(ctx, func(d *meta.Draft) (err error) {
		changed = settingsChange{}
		before := c.layers(&d.Image)
		after := before
		if after.Cluster, err = edit(before.Cluster); err == nil {
			err = validateDefaults(d, config.ScopeCluster, before, after)
		}
		if err == nil && !validateOnly && !maps.Equal(after.Cluster, before.Cluster) {
			changed = settingsChange{before.Cluster, after.Cluster}
			d.SetSettings(meta.NoNode, after.Cluster)
		}
		return err
	})[0]
	changed.record(ctx, err, "changed the cluster's settings")
	return err
}

func validateTopicSettings(topic string, layers config.Layers) error {
	if err := config.ValidateTopic(layers); err != nil {
		return err
	}
	return checkRequiredSettings(topic, layers.Topic)
}

// validateDefaults checks a change to a broker's or the cluster's live values.
// A value that an earlier release stored, and this one refuses, is not in force
// and does not stand in the way.
func validateDefaults(d *meta.Draft, scope config.Scope, before, after config.Layers) error {
	after.Broker, after.Cluster = withoutStale(before.Broker, after.Broker), withoutStale(before.Cluster, after.Cluster)
	if err := config.ValidateDynamic(scope, after); err != nil {
		return err
	}
	return checkTopics(d, before, after)
}

func withoutStale(stored, next config.Values) config.Values {
	kept := maps.Clone(next)
	for name, value := range stored {
		setting := config.FindBroker(name)
		if setting == nil || next[name] != value {
			continue
		}
		if _, err := setting.Canonical(value); err != nil {
			delete(kept, name)
		}
	}
	return kept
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

// settingsChange is a resource's overrides around a change. The zero value is no change.
type settingsChange struct{ before, after config.Values }

// record logs the values that differ. One that is not set is left out of its side.
func (s settingsChange) record(ctx context.Context, err error, change string, details ...any) {
	old, now := difference(s.before, s.after), difference(s.after, s.before)
	if len(old)+len(now) > 0 {
		auditlog.Record(ctx, err, change, append(details, auditlog.Settings("old", old), auditlog.Settings("new", now))...)
	}
}

// difference returns the values of a that b does not share.
func difference(a, b config.Values) config.Values {
	only := config.Values{}
	for name, value := range a {
		if other, ok := b[name]; !ok || other != value {
			only[name] = value
		}
	}
	return only
}
