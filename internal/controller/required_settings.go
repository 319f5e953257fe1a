package controller

import (
	"context"
	"maps"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// requiredSetting is a value without which an internal topic can lose state.
// The topic holds it as its own, so that no broker's default can displace it.
type requiredSetting struct {
	setting *config.Setting
	value   string
	orMore  bool
	reason  string
}

var requiredSettings = []requiredSetting{
	{config.CleanupPolicy.Setting, "compact", false, "retention would delete state that is in use, and without compaction old state stays"},
	{config.DeleteRetentionMs.Setting, "86400000", true, "a coordinator that is loading could miss a tombstone, and bring deleted state back"},
	{config.FlushBeforeAck.Setting, string(config.FlushAlways), false, "a power loss could undo what a coordinator has acknowledged"},
}

func (r requiredSetting) metBy(values config.Values) bool {
	given, ok := values[r.setting.Name]
	value, err := r.setting.Canonical(given)
	if !ok || err != nil {
		return false
	}
	if !r.orMore {
		return value == r.value
	}
	have, _ := strconv.ParseInt(value, 10, 64)
	least, _ := strconv.ParseInt(r.value, 10, 64)
	return have >= least
}

func checkRequiredSettings(topic string, values config.Values) error {
	if !meta.IsInternal(topic) {
		return nil
	}
	for _, r := range requiredSettings {
		if r.metBy(values) {
			continue
		}
		wanted := r.setting.Name + "=" + r.value
		if r.orMore {
			wanted += " or more"
		}
		return errcode.New(kerr.InvalidConfig, "internal topic %s must keep %s: %s", topic, wanted, r.reason)
	}
	return nil
}

// withRequiredSettings adds to a new internal topic's settings those that it does not name.
func withRequiredSettings(topic string, values config.Values) config.Values {
	if !meta.IsInternal(topic) {
		return values
	}
	complete := config.Values{}
	for _, r := range requiredSettings {
		complete[r.setting.Name] = r.value
	}
	maps.Copy(complete, values)
	return complete
}

// RepairInternalTopics gives internal topics the required settings that they
// lack, as those of an earlier release or of Kafka may. A broker calls it before
// it cleans any log.
func (c *Controller) RepairInternalTopics(ctx context.Context) error {
	for _, t := range c.Image().Topics() {
		if checkRequiredSettings(t.Name, t.Settings) == nil {
			continue
		}
		var before, after config.Values
		err := c.insist(ctx, func(d *meta.Draft) error {
			before = d.Topic(t.Name).Settings // internal topics are never deleted
			after = withRequiredSettings(t.Name, before)
			for _, r := range requiredSettings {
				if !r.metBy(after) {
					after[r.setting.Name] = r.value
				}
			}
			d.SetTopicSettings(t.Name, after)
			return nil
		})
		if err != nil {
			return err
		}
		if replaced := difference(before, after); len(replaced) > 0 {
			c.log.Warn("replaced settings under which an internal topic could lose state", "topic", t.Name,
				auditlog.Settings("old", replaced), auditlog.Settings("new", difference(after, before)))
		}
	}
	return nil
}
