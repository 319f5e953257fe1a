package kafkaapi

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/replica"
)

func (a *API) describeLogDirs(_ context.Context, c *caller, req *kmsg.DescribeLogDirsRequest, resp *kmsg.DescribeLogDirsResponse) {
	if resp.ErrorCode = errcode.Of(c.check(auth.Describe, auth.Cluster())); resp.ErrorCode != 0 {
		return
	}
	partitions := a.partitionsAskedFor(req)
	for _, dir := range a.Store.Dirs() {
		result := kmsg.NewDescribeLogDirsResponseDir()
		result.Dir, result.ErrorCode = dir.Path, errcode.Of(dir.Err)
		if dir.Err == nil {
			result.TotalBytes, result.UsableBytes = dir.TotalBytes, dir.FreeBytes
		}
		for _, partition := range partitions {
			if partition.Log().Dir() != dir.Path {
				continue
			}
			name := partition.Name()
			if len(result.Topics) == 0 || result.Topics[len(result.Topics)-1].Topic != name.Topic {
				result.Topics = append(result.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: name.Topic})
			}
			topic := &result.Topics[len(result.Topics)-1]
			topic.Partitions = append(topic.Partitions,
				kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: name.Partition, Size: partition.Log().Size()})
		}
		resp.Dirs = append(resp.Dirs, result)
	}
}

// partitionsAskedFor returns local partitions in order; a null list means all.
func (a *API) partitionsAskedFor(req *kmsg.DescribeLogDirsRequest) []*replica.Partition {
	wanted := map[meta.TopicPartition]bool{}
	for _, topic := range req.Topics {
		for _, partition := range topic.Partitions {
			wanted[meta.TopicPartition{Topic: topic.Topic, Partition: partition}] = true
		}
	}
	var partitions []*replica.Partition
	for _, partition := range a.Replicas.Partitions() {
		if req.Topics == nil || wanted[partition.Name()] {
			partitions = append(partitions, partition)
		}
	}
	slices.SortFunc(partitions, func(x, y *replica.Partition) int { return x.Name().Compare(y.Name()) })
	return partitions
}
