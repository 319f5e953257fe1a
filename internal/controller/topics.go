package controller

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// maxTopicNameBytes leaves room for a partition number in a folder's name.
const maxTopicNameBytes = 249

// TopicSpec describes a topic to create.
type TopicSpec struct {
	Name string
	// Partitions and ReplicationFactor are -1 for the broker's defaults, and
	// must be -1 if Assignment is given.
	Partitions        int32
	ReplicationFactor int16
	// Assignment gives the replicas of each partition.
	Assignment map[int32][]int32
	Settings   config.Values
}

// Created is the outcome for one TopicSpec.
type Created struct {
	// Topic has a zero ID if it was only validated.
	Topic *meta.Topic
	Err   error
}

// ValidateTopicName applies Kafka's rules, which keep a name usable as a folder's.
func ValidateTopicName(name string) error {
	illegal := func(r rune) bool {
		return !strings.ContainsRune("._-", r) && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	}
	switch {
	case name == "" || name == "." || name == "..":
		return errcode.New(kerr.InvalidTopicException, "%q cannot be a topic's name", name)
	case len(name) > maxTopicNameBytes:
		return errcode.New(kerr.InvalidTopicException, "a topic's name may have %d characters, and this one has %d",
			maxTopicNameBytes, len(name))
	case strings.ContainsFunc(name, illegal):
		return errcode.New(kerr.InvalidTopicException,
			"topic name %q may hold only ASCII letters, digits, '.', '_' and '-'", name)
	}
	return nil
}

func unknownTopic(name string) error {
	return errcode.New(kerr.UnknownTopicOrPartition, "topic %.249q does not exist", name)
}

func unknownTopicID(id meta.TopicID) error {
	return errcode.New(kerr.UnknownTopicID, "no topic has the id %s", id)
}

// CreateTopics creates each topic on its own merits.
func (c *Controller) CreateTopics(ctx context.Context, specs []TopicSpec, validateOnly bool) []Created {
	results := make([]Created, len(specs))
	errs := c.updateAndSettle(ctx, each(specs, func(d *meta.Draft, i int, spec TopicSpec) (err error) {
		if spec.Name == meta.ErasuresTopic || spec.Name == meta.QuorumTopic {
			return errcode.New(kerr.InvalidRequest, "the name %q is reserved", spec.Name)
		}
		results[i].Topic, err = c.create(d, spec, validateOnly)
		return err
	})...)
	for i, err := range errs {
		if t := results[i].Topic; t != nil && !validateOnly {
			auditlog.Record(ctx, err, "created a topic", "topic", t.Name, "partitions", len(t.Partitions),
				"replicas", len(t.Partitions[0].Replicas), auditlog.Settings("settings", t.Settings))
		}
		if err != nil {
			results[i] = Created{Err: err}
		}
	}
	return results
}

// CreateTopic is CreateTopics for one topic.
func (c *Controller) CreateTopic(ctx context.Context, spec TopicSpec) (*meta.Topic, error) {
	result := c.CreateTopics(ctx, []TopicSpec{spec}, false)[0]
	return result.Topic, result.Err
}

// EnsureInternalTopic creates a topic unless it exists, which costs only a look-up.
func (c *Controller) EnsureInternalTopic(ctx context.Context, spec TopicSpec) (*meta.Topic, error) {
	topic := c.Image().Topic(spec.Name)
	if topic != nil {
		return topic, nil
	}
	factor := int(spec.ReplicationFactor)
	errs := c.updateAndSettle(ctx, func(d *meta.Draft) (err error) {
		// It gains the other replicas as brokers join.
		spec.ReplicationFactor = int16(max(min(factor, len(d.Brokers())), 1))
		if topic, err = c.create(d, spec, false); errors.Is(err, kerr.TopicAlreadyExists) {
			topic, err = d.Topic(spec.Name), nil
		}
		return err
	})
	if errs[0] != nil {
		return nil, errs[0]
	}
	return topic, nil
}

func (c *Controller) create(d *meta.Draft, spec TopicSpec, validateOnly bool) (*meta.Topic, error) {
	layers := c.layers(&d.Image)
	if err := checkNameIsFree(&d.Image, spec.Name); err != nil {
		return nil, err
	}
	spec.Settings = withRequiredSettings(spec.Name, spec.Settings)
	if err := validateTopicSettings(spec.Name, layers.WithTopic(spec.Settings)); err != nil {
		return nil, err
	}
	id, err := c.newID()
	if err != nil {
		return nil, err
	}
	assignment, err := assign(&d.Image, layers, id, spec)
	if err != nil {
		return nil, err
	}
	if validateOnly {
		d, id = meta.NewDraft(new(d.Image), 0), meta.TopicID{}
	}
	d.CreateTopic(spec.Name, id, spec.Settings)
	addPartitions(d, spec.Name, assignment, 0)
	return d.Topic(spec.Name), nil
}

func checkNameIsFree(m *meta.Image, name string) error {
	if err := ValidateTopicName(name); err != nil {
		return err
	}
	if m.Topic(name) != nil {
		return errcode.New(kerr.TopicAlreadyExists, "topic %q already exists", name)
	}
	if !strings.ContainsAny(name, "._") {
		return nil
	}
	for _, t := range m.Topics() {
		if collide(name, t.Name) {
			return errcode.New(kerr.InvalidTopicException,
				"topic name %q collides with %q: metric names do not tell '.' from '_'", name, t.Name)
		}
	}
	return nil
}

func collide(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := len(a) - 1; i >= 0; i-- {
		if a[i] != b[i] && (a[i] != '.' || b[i] != '_') && (a[i] != '_' || b[i] != '.') {
			return false
		}
	}
	return true
}

// assign returns the replicas of each partition of a new topic.
func assign(m *meta.Image, layers config.Layers, id meta.TopicID, spec TopicSpec) ([][]int32, error) {
	if len(spec.Assignment) > 0 {
		return assignAsGiven(m, layers, spec)
	}
	partitions, factor := int(spec.Partitions), int(spec.ReplicationFactor)
	if factor == -1 {
		factor = config.DefaultReplicationFactor.In(layers)
		if factor < 1 {
			return nil, errcode.New(kerr.InvalidReplicationFactor,
				"the topic needs a replication factor, as %s is %d", config.DefaultReplicationFactor.Name, factor)
		}
	}
	if partitions == -1 {
		partitions = config.NumPartitions.In(layers)
	}
	if factor < 1 {
		return nil, errcode.New(kerr.InvalidReplicationFactor,
			"the replication factor must be at least 1, or -1 for the default, not %d", factor)
	}
	if partitions < 1 {
		return nil, errcode.New(kerr.InvalidPartitions,
			"the number of partitions must be at least 1, or -1 for the default, not %d", partitions)
	}
	if err := checkRoom(m, layers, spec.Name, 0, partitions); err != nil {
		return nil, err
	}
	return place(m, id, 0, partitions, factor)
}

func assignAsGiven(m *meta.Image, layers config.Layers, spec TopicSpec) ([][]int32, error) {
	if spec.Partitions != -1 || spec.ReplicationFactor != -1 {
		return nil, errcode.New(kerr.InvalidRequest,
			"with an explicit assignment, the number of partitions and the replication factor must both be -1")
	}
	if err := checkRoom(m, layers, spec.Name, 0, len(spec.Assignment)); err != nil {
		return nil, err
	}
	assignment := make([][]int32, len(spec.Assignment))
	for number := range assignment {
		replicas, ok := spec.Assignment[int32(number)]
		if !ok {
			return nil, errcode.New(kerr.InvalidReplicaAssignment,
				"partitions must be numbered from 0 without gaps, but %d is missing", number)
		}
		assignment[number] = replicas
	}
	return assignment, checkAssignment(m, assignment, len(assignment[0]))
}

func checkRoom(m *meta.Image, layers config.Layers, topic string, have, want int) error {
	if want > meta.MaxTopicPartitions {
		return errcode.New(kerr.PolicyViolation, "a topic may have %d partitions, not %d", meta.MaxTopicPartitions, want)
	}
	limit := config.ClusterMaxPartitions.In(layers)
	if !meta.IsInternal(topic) && m.PartitionCount()+want-have > limit {
		return errcode.New(kerr.PolicyViolation, "the cluster has %d partitions, and %d more would pass %s=%d",
			m.PartitionCount(), want-have, config.ClusterMaxPartitions.Name, limit)
	}
	return nil
}

// addPartitions needs an active broker among each partition's replicas. It notes
// grownMs, which is 0 for a new topic, on the first that it adds.
func addPartitions(d *meta.Draft, topic string, assignment [][]int32, grownMs int64) {
	for _, replicas := range assignment {
		isr := only(replicas, rules{image: &d.Image}.active)
		d.AddPartition(topic, meta.Partition{Replicas: replicas, Leader: isr[0], ISR: isr, AddedMs: grownMs})
		grownMs = 0
	}
}

// GrowTopic raises a topic's number of partitions to total. assignment is nil,
// or holds the replicas of each new partition.
func (c *Controller) GrowTopic(ctx context.Context, name string, total int32, assignment [][]int32, validateOnly bool) error {
	err := c.updateAndSettle(ctx, func(d *meta.Draft) error {
		added, err := assignMore(&d.Image, c.layers(&d.Image), name, int(total), assignment)
		if err == nil && !validateOnly {
			addPartitions(d, name, added, time.Now().UnixMilli())
		}
		return err
	})[0]
	if !validateOnly {
		auditlog.Record(ctx, err, "added partitions to a topic", "topic", name, "partitions", total)
	}
	return err
}

func assignMore(m *meta.Image, layers config.Layers, name string, total int, given [][]int32) ([][]int32, error) {
	t := m.Topic(name)
	if t == nil {
		return nil, unknownTopic(name)
	}
	have, factor := len(t.Partitions), len(t.Partitions[0].Replicas)-len(t.Partitions[0].Removing)
	switch {
	case t.Internal():
		return nil, errcode.New(kerr.InvalidTopicException,
			"internal topic %q cannot grow: its records are found by its number of partitions", name)
	case total == have:
		return nil, errcode.New(kerr.InvalidPartitions, "topic %q already has %d partitions", name, have)
	case total < have:
		return nil, errcode.New(kerr.InvalidPartitions, "topic %q has %d partitions and cannot shrink to %d", name, have, total)
	case given != nil && len(given) != total-have:
		return nil, errcode.New(kerr.InvalidReplicaAssignment,
			"%d partitions are being added, but replicas are given for %d", total-have, len(given))
	}
	if err := checkRoom(m, layers, name, have, total); err != nil {
		return nil, err
	}
	if given != nil {
		return given, checkAssignment(m, given, factor)
	}
	return place(m, t.ID, have, total, factor)
}

// DeleteTopic returns the topic as it was.
func (c *Controller) DeleteTopic(ctx context.Context, name string) (*meta.Topic, error) {
	return c.deleteTopic(ctx, func(m *meta.Image) *meta.Topic { return m.Topic(name) }, unknownTopic(name))
}

// DeleteTopicByID returns the topic as it was.
func (c *Controller) DeleteTopicByID(ctx context.Context, id meta.TopicID) (*meta.Topic, error) {
	return c.deleteTopic(ctx, func(m *meta.Image) *meta.Topic { return m.TopicByID(id) }, unknownTopicID(id))
}

func (c *Controller) deleteTopic(ctx context.Context, find func(*meta.Image) *meta.Topic, missing error) (*meta.Topic, error) {
	if !config.DeleteTopicEnable.In(c.Layers()) {
		return nil, errcode.New(kerr.TopicDeletionDisabled, "topics cannot be deleted while %s=false", config.DeleteTopicEnable.Name)
	}
	var topic *meta.Topic
	errs := c.updateAndSettle(ctx, func(d *meta.Draft) error {
		if topic = find(&d.Image); topic == nil {
			return missing
		}
		if topic.Internal() {
			return errcode.New(kerr.InvalidTopicException, "internal topic %q cannot be deleted", topic.Name)
		}
		d.DeleteTopic(topic.Name)
		return nil
	})
	if topic != nil {
		auditlog.Record(ctx, errs[0], "deleted a topic", "topic", topic.Name, "topic_id", topic.ID.String())
	}
	if errs[0] != nil {
		return nil, errs[0]
	}
	return topic, nil
}
