package kafkaapi

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

const (
	// autoCreateTimeout keeps metadata flowing while topics cannot be created.
	autoCreateTimeout = 2 * time.Second
	// maxAutoCreated bounds the topics that one request creates. Its client
	// asks again for the rest.
	maxAutoCreated = 1000
)

func (a *API) metadata(ctx context.Context, c *caller, req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) {
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		image := a.Controller.Image()
		for _, topic := range c.visibleTopics(image) {
			resp.Topics = append(resp.Topics, metadataOfTopic(c, req, image, topic))
		}
	} else {
		resp.Topics = a.metadataOfRequested(ctx, c, req)
	}

	image := a.Controller.Image()
	for _, broker := range image.LiveBrokers() {
		if e, ok := c.endpointOf(broker); ok {
			resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker(e))
		}
	}
	resp.ClusterID = new(image.ClusterID())
	resp.ControllerID = a.controllerFor(c, image)
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = clusterOperations(c)
	}
}

// requestedTopic names a topic by id if that is set, and otherwise by name.
type requestedTopic struct {
	name string
	id   meta.TopicID
}

func requestedTopicOf(t kmsg.MetadataRequestTopic) requestedTopic {
	if t.TopicID != (meta.TopicID{}) || t.Topic == nil {
		return requestedTopic{id: t.TopicID}
	}
	return requestedTopic{name: *t.Topic}
}

func (a *API) metadataOfRequested(ctx context.Context, c *caller, req *kmsg.MetadataRequest) []kmsg.MetadataResponseTopic {
	requested, _ := distinctEntries(req.Topics, requestedTopicOf)
	refusals := a.autoCreate(ctx, c, req, requested)
	image := a.Controller.Image()
	results := make([]kmsg.MetadataResponseTopic, len(requested))
	for i, t := range requested {
		wanted := requestedTopicOf(t)
		topic, err := findTopic(c, image, wanted, req.Version)
		if err = cmp.Or(refusals[wanted.name], err); err == nil {
			results[i] = metadataOfTopic(c, req, image, topic)
			continue
		}
		results[i] = kmsg.NewMetadataResponseTopic()
		results[i].ErrorCode, results[i].TopicID = errcode.Of(err), wanted.id
		if wanted.id == (meta.TopicID{}) || req.Version < 12 {
			results[i].Topic, results[i].IsInternal = &wanted.name, meta.IsInternal(wanted.name)
			if req.IncludeTopicAuthorizedOperations && !auth.Denied(err) {
				results[i].AuthorizedOperations = c.operations(auth.Topic(wanted.name))
			}
		}
	}
	return results
}

func findTopic(c *caller, image *meta.Image, wanted requestedTopic, version int16) (*meta.Topic, error) {
	if wanted.id != (meta.TopicID{}) {
		topic := image.TopicByID(wanted.id)
		switch {
		case version < 12:
			return nil, kerr.InvalidRequest
		case topic == nil:
			return nil, kerr.UnknownTopicID
		}
		return topic, c.check(auth.Describe, auth.Topic(topic.Name))
	}
	if err := c.check(auth.Describe, auth.Topic(wanted.name)); err != nil {
		return nil, err
	}
	if topic := image.Topic(wanted.name); topic != nil {
		return topic, nil
	}
	return nil, missingTopic(wanted.name)
}

// autoCreate creates the missing topics before the response is built, which
// spares the client a retry. It returns those that the caller may not create.
func (a *API) autoCreate(ctx context.Context, c *caller, req *kmsg.MetadataRequest, requested []kmsg.MetadataRequestTopic) map[string]error {
	if req.Version >= 4 && !req.AllowAutoTopicCreation || !config.AutoCreateTopics.In(a.Controller.Layers()) {
		return nil
	}
	image := a.Controller.Image()
	refusals := map[string]error{}
	var specs []controller.TopicSpec
	for _, t := range requested {
		name := requestedTopicOf(t).name
		if image.Topic(name) != nil || meta.IsInternal(name) || controller.ValidateTopicName(name) != nil ||
			!c.allowed(auth.Describe, auth.Topic(name)) {
			continue
		}
		if refusals[name] = checkCreate(c, name); refusals[name] == nil && len(specs) < maxAutoCreated {
			specs = append(specs, controller.TopicSpec{Name: name, Partitions: -1, ReplicationFactor: -1})
		}
	}
	if len(specs) == 0 {
		return refusals
	}
	ctx, cancel := context.WithTimeout(ctx, autoCreateTimeout)
	defer cancel()
	for i, created := range a.Controller.CreateTopics(ctx, specs, false) {
		// The response has no place for the cause, so the log is the only one to tell it.
		if created.Err != nil && !errors.Is(created.Err, kerr.TopicAlreadyExists) && a.warnings.Allow() {
			a.Logger.Warn("cannot create a topic that a client asked for", "topic", specs[i].Name, "cause", created.Err)
		}
	}
	return refusals
}

func metadataOfTopic(c *caller, req *kmsg.MetadataRequest, image *meta.Image, topic *meta.Topic) kmsg.MetadataResponseTopic {
	result := kmsg.NewMetadataResponseTopic()
	result.Topic, result.TopicID, result.IsInternal = &topic.Name, topic.ID, topic.Internal()
	if req.IncludeTopicAuthorizedOperations {
		result.AuthorizedOperations = c.operations(auth.Topic(topic.Name))
	}
	result.Partitions = make([]kmsg.MetadataResponseTopicPartition, len(topic.Partitions))
	for i, p := range topic.Partitions {
		partition := kmsg.MetadataResponseTopicPartition{
			Partition:       int32(i),
			Leader:          p.Leader,
			LeaderEpoch:     int32(p.LeaderEpoch),
			Replicas:        p.Replicas,
			ISR:             p.ISR,
			OfflineReplicas: offlineReplicas(image, p),
		}
		if !c.reaches(image, p.Leader) {
			partition.Leader, partition.ErrorCode = meta.NoNode, kerr.LeaderNotAvailable.Code
			if image.Live(p.Leader) && req.Version >= 6 {
				partition.ErrorCode = kerr.ListenerNotFound.Code
			}
		}
		result.Partitions[i] = partition
	}
	return result
}
