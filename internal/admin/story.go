package admin

import (
	"fmt"
	"time"

	"github.com/winnow/winnow/internal/words"
)

// prose collects sentences.
type prose []string

func (p *prose) say(format string, args ...any) { *p = append(*p, fmt.Sprintf(format, args...)) }

func moment(at *time.Time, nowMs int64) string { return words.Moment(at.UnixMilli(), nowMs) }

// tellKeyStory never quotes the key or a value.
func tellKeyStory(found keyVersions, compacted bool, nowMs int64) []string {
	var story prose
	if len(found.Partitions) == 0 {
		story.say("No partition holds a committed record of this key: it was never written, or all its records have gone.")
		return story
	}
	for _, versions := range found.Partitions {
		story.tellLatest(versions[0], compacted, nowMs)
		if older := versions[1:]; len(older) > 0 {
			story.tellOlder(older, compacted, nowMs)
		}
	}
	if len(found.Partitions) > 1 {
		story.say("The key is in %s, as happens when a topic grows or producers partition differently. "+
			"A newer value in one removes nothing from another, and a tombstone reaches only a partition that the key moved from "+
			"when the topic grew; 'winnow erase' covers them all.",
			words.Numbered("partition", found.partitions()))
	}
	if found.Truncated {
		story.say("There are older records than the ones listed.")
	}
	return story
}

func (p *prose) tellLatest(latest Version, compacted bool, nowMs int64) {
	record := latest.Record
	place := fmt.Sprintf("offset %d of partition %d, dated %s", record.Offset, record.Partition, words.Moment(record.TimestampMs, nowMs))
	if latest.State == VersionTombstone {
		p.say("The key is deleted by the tombstone at %s.", place)
	} else {
		p.say("The key has a value at %s.", place)
	}
	if record.LooksLikeTombstone() {
		p.say("That value is the text null, which deletes nothing: a tombstone has no value at all.")
	}
	switch {
	case latest.GoneBy != nil:
		p.say("That record is off the disk by %s.", moment(latest.GoneBy, nowMs))
	case !compacted:
		p.say("No setting limits how long that record stays.")
	case latest.State == VersionTombstone:
		p.say("Nothing promises when the tombstone, and so the key, goes: that takes max.compaction.lag.ms or erasure.deadline.ms.")
	default:
		p.say("It stays until the key is overwritten or deleted.")
	}
}

func (p *prose) tellOlder(older []Version, compacted bool, nowMs int64) {
	last := older[0].GoneBy
	for _, version := range older {
		if last != nil && (version.GoneBy == nil || version.GoneBy.After(*last)) {
			last = version.GoneBy
		}
	}
	held := "The partition still holds " + words.Count(len(older), "older record") + " of the key"
	switch {
	case last != nil:
		p.say("%s, off the disk by %s.", held, moment(last, nowMs))
	case compacted:
		p.say("%s, until the next compaction. Nothing promises when that is; 'winnow compact' runs one now.", held)
	default:
		p.say("%s, and no setting limits for how long; 'winnow erase' removes a key.", held)
	}
}
