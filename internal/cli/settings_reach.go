package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/config"
)

// transition is the effective settings before and after a change.
type transition struct{ before, after config.Topic }

// lowered reports whether a limit, which is negative while it is off, comes on or falls.
func lowered(before, after int64) bool { return after >= 0 && (before < 0 || after < before) }

// expiresByTime also holds for a new deadline, under which records expire one by one.
func (t transition) expiresByTime() bool {
	gainsDeadline := t.before.ErasureDeadlineMs < 0 && t.after.ErasureDeadlineMs >= 0
	return t.after.Delete && t.after.RetentionMs >= 0 &&
		(!t.before.Delete || gainsDeadline || lowered(t.before.RetentionMs, t.after.RetentionMs))
}

func (t transition) expiresBySize() bool {
	return t.after.Delete && t.after.RetentionBytes >= 0 &&
		(!t.before.Delete || lowered(t.before.RetentionBytes, t.after.RetentionBytes))
}

func (t transition) compacts() bool {
	return t.after.Compact && (!t.before.Compact || t.after.MinCompactionLagMs < t.before.MinCompactionLagMs)
}

// keepsLess reports whether the change gives up records that are kept now.
func (t transition) keepsLess() bool { return t.expiresByTime() || t.expiresBySize() || t.compacts() }

// mayKeepLess reports whether a change of defaults could do so under any topic's overrides.
func (t transition) mayKeepLess() bool {
	return t.after.Delete && !t.before.Delete || t.after.Compact && !t.before.Compact ||
		lowered(t.before.RetentionMs, t.after.RetentionMs) || lowered(t.before.RetentionBytes, t.after.RetentionBytes) ||
		lowered(t.before.ErasureDeadlineMs, t.after.ErasureDeadlineMs) ||
		t.after.MinCompactionLagMs < t.before.MinCompactionLagMs
}

// reachedTopic is a topic that would keep less after a change.
type reachedTopic struct {
	kadm.TopicDetail
	transition
	// tiered says that part of it is in Kafka's remote storage.
	tiered bool
}

// reach is the topics that would keep less after a change.
type reach struct {
	topics []reachedTopic
	// hidden says that there may be more, which the user may not see.
	hidden bool
}

func (r reach) equal(other reach) bool {
	return r.hidden == other.hidden && slices.EqualFunc(r.topics, other.topics, func(a, b reachedTopic) bool {
		return a.Topic == b.Topic && a.ID == b.ID && a.transition == b.transition
	})
}

// transition applies the change to the layer of its target.
func (c settingsChange) transition(layers config.Layers) transition {
	changed := layers
	own := &changed.Cluster
	switch c.target.scope {
	case config.ScopeTopic:
		own = &changed.Topic
	case config.ScopeBroker:
		own = &changed.Broker
	}
	values := config.Values{}
	maps.Copy(values, *own)
	maps.Copy(values, c.set)
	for _, name := range c.reset {
		delete(values, name)
	}
	*own = values
	return transition{before: layers.TopicSettings(), after: changed.TopicSettings()}
}

// reach works on Kafka too. It reads no records, and for most changes it ends
// after a look at the target's own settings.
func (s *session) reach(ctx context.Context, change settingsChange) (reach, error) {
	if change.target.scope != config.ScopeTopic {
		return s.reachOfDefaults(ctx, change)
	}
	layers, err := s.topicLayers(ctx, change)
	if err != nil || !change.transition(layers).keepsLess() {
		return reach{}, err
	}
	topic, err := s.topic(ctx, change.target.name)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return reach{hidden: true}, nil
	}
	return reach{topics: []reachedTopic{change.reached(topic, layers)}}, err
}

// topicLayers completes a topic's layers where the change would uncover a value that they lack.
func (s *session) topicLayers(ctx context.Context, change settingsChange) (config.Layers, error) {
	layers, err := s.layers(ctx, change.target)
	_, isWinnow := s.httpAddress()
	if err != nil || isWinnow || !slices.Contains(change.reset, config.RetentionMs.Name) {
		return layers, err
	}
	// Beneath a topic's own retention.ms, Kafka does not show log.retention.hours.
	brokers, err := s.admin.ListBrokers(ctx)
	if err != nil || len(brokers) == 0 {
		return layers, cmp.Or(err, errors.New("no broker is running"))
	}
	broker, err := s.layers(ctx, target{config.ScopeBroker, strconv.Itoa(int(brokers[0].NodeID))})
	return broker.WithTopic(layers.Topic), err
}

func (c settingsChange) reached(topic kadm.TopicDetail, layers config.Layers) reachedTopic {
	tiered := layers.Topic["remote.storage.enable"] == "true"
	return reachedTopic{TopicDetail: topic, transition: c.transition(layers), tiered: tiered}
}

func (s *session) reachOfDefaults(ctx context.Context, change settingsChange) (reach, error) {
	brokers, err := s.brokersThatMayKeepLess(ctx, change)
	if err != nil || len(brokers) == 0 {
		return reach{}, err
	}
	topics, err := s.admin.ListTopics(ctx)
	if err != nil {
		return reach{}, err
	}
	settings, err := s.visibleTopicSettings(ctx, topics.Names())
	if err != nil {
		return reach{}, err
	}
	// A listing leaves out in silence what the user may not see. Whoever may not
	// ask about a name that nobody has lacks the right to topics in general.
	_, err = s.settings(ctx, target{config.ScopeTopic, "winnow-" + rand.Text()})
	found := reach{hidden: errors.Is(err, kerr.TopicAuthorizationFailed)}
	for _, topic := range topics.Sorted() {
		if len(settings[topic.Topic]) == 0 {
			found.hidden = true
			continue
		}
		for _, id := range slices.Sorted(maps.Keys(brokers)) {
			reached := change.reached(topic, brokers[id].WithTopic(overrides(settings[topic.Topic])))
			// The cluster's defaults also reach the brokers that are down.
			if reached.keepsLess() && (change.target.scope == config.ScopeCluster || slices.Contains(holders(topic), id)) {
				found.topics = append(found.topics, reached)
				break
			}
		}
	}
	return found, nil
}

// brokersThatMayKeepLess returns their layers by id. Each has a file and overrides of its own.
func (s *session) brokersThatMayKeepLess(ctx context.Context, change settingsChange) (map[int32]config.Layers, error) {
	brokers, err := s.admin.ListBrokers(ctx)
	if err != nil {
		return nil, err
	}
	found := map[int32]config.Layers{}
	var failure error
	answered := false
	for _, id := range brokers.NodeIDs() {
		broker := target{config.ScopeBroker, strconv.Itoa(int(id))}
		if change.target.scope == config.ScopeBroker && change.target != broker {
			continue
		}
		layers, err := s.layers(ctx, broker)
		if err != nil {
			failure = err // It may have just gone down, and the others' settings then stand for its.
			continue
		}
		answered = true
		if change.transition(layers).mayKeepLess() {
			found[id] = layers
		}
	}
	if !answered {
		return nil, failure
	}
	return found, nil
}

// layers returns the values that are set for a topic or a broker, outranked ones included.
func (s *session) layers(ctx context.Context, t target) (config.Layers, error) {
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.IncludeSynonyms = true
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: t.resourceType(), ResourceName: t.name}}
	response, err := request.RequestWith(ctx, s.kafka)
	if err != nil {
		return config.Layers{}, err
	}
	if len(response.Resources) != 1 {
		return config.Layers{}, fmt.Errorf("the broker did not describe %s", t)
	}
	described := response.Resources[0]
	layers := config.Layers{Topic: config.Values{}, Broker: config.Values{}, Cluster: config.Values{}, Static: config.Values{}}
	bySource := map[config.Source]config.Values{
		config.SourceTopic: layers.Topic, config.SourceBroker: layers.Broker,
		config.SourceCluster: layers.Cluster, config.SourceStatic: layers.Static,
	}
	for _, entry := range described.Configs {
		// Kafka calls a topic's value a default even if it stems from log.retention.hours.
		known := config.FindTopic(entry.Name)
		isDefault := config.Source(entry.Source) == config.SourceDefault
		if t.scope == config.ScopeTopic && isDefault && known != nil && entry.Value != nil {
			layers.Static[known.BrokerName()] = *entry.Value
		}
		// They come strongest first, and of two from one source the first counts, whatever
		// their names: a file's log.retention.hours outranks an imported log.retention.ms.
		taken := map[kmsg.ConfigSource]bool{}
		for _, synonym := range entry.ConfigSynonyms {
			if layer := bySource[config.Source(synonym.Source)]; layer != nil && synonym.Value != nil && !taken[synonym.Source] {
				layer[synonym.Name], taken[synonym.Source] = *synonym.Value, true
			}
		}
	}
	return layers, refusal(t.String(), kerr.ErrorForCode(described.ErrorCode), text(described.ErrorMessage))
}

// overrides picks a topic's own values from its settings.
func overrides(settings []setting) config.Values {
	values := config.Values{}
	for _, s := range settings {
		if s.Source == config.SourceTopic.String() && s.Value != nil {
			values[s.Name] = *s.Value
		}
	}
	return values
}

// holders lists, in order, the brokers with a replica of a topic.
func holders(topic kadm.TopicDetail) []int32 {
	var brokers []int32
	for _, partition := range topic.Partitions {
		brokers = append(brokers, partition.Replicas...)
	}
	slices.Sort(brokers)
	return slices.Compact(brokers)
}
