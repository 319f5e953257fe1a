package admin

import (
	"context"
	"slices"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/meta"
)

// TopicID tells a topic from earlier and later ones of its name. It needs
// Describe or DescribeConfigs on the topic.
func (s *Service) TopicID(who auth.Identity, name string) (meta.TopicID, error) {
	op := auth.Describe
	if s.allowed(who, auth.DescribeConfigs, auth.Topic(name)) {
		op = auth.DescribeConfigs
	}
	topic, err := s.topic(who, name, op)
	if err != nil {
		return meta.TopicID{}, err
	}
	return topic.ID, nil
}

// Sync returns once this node knows of every change that the cluster has made so far.
func (s *Service) Sync(ctx context.Context) error { return s.opts.Controller.Sync(ctx) }

// HidesTopics reports whether a preview of the cluster's defaults leaves out
// topics, because the caller lacks DescribeConfigs on them.
func (s *Service) HidesTopics(who auth.Identity) bool {
	return slices.ContainsFunc(s.opts.Controller.Image().Topics(), func(topic *meta.Topic) bool {
		return !topic.Internal() && !s.allowed(who, auth.DescribeConfigs, auth.Topic(topic.Name))
	})
}
