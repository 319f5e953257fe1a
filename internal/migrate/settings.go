package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
)

// decidesLifetime reports whether guessing a setting could delete data early.
func decidesLifetime(name string) bool {
	return strings.Contains(name, "cleanup.policy") || strings.Contains(name, "retention") || strings.Contains(name, "compaction.lag")
}

// usable returns the values that Winnow accepts, and notes the others.
func (im *importer) usable(scope config.Scope, owner string, values config.Values) (config.Values, error) {
	kept := config.Values{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		setting := scope.Find(name)
		// Listeners and secrets belong to the old broker, not to its data.
		if setting == nil || (scope != config.ScopeTopic && (setting.Update != config.ClusterWide || setting.Sensitive())) {
			im.notef("%s: %s is left out.", owner, name)
			continue
		}
		canonical, err := setting.Canonical(values[name])
		switch {
		case err == nil:
			kept[name] = canonical
		case decidesLifetime(name):
			return nil, fmt.Errorf("%s: %w", owner, err)
		default:
			im.notef("%s: %s is left out (%v).", owner, name, err)
		}
	}
	return kept, nil
}

// defaults works out the layers beneath the topics' own settings.
func (im *importer) defaults(m *metadata) (config.Layers, error) {
	cluster, err := im.usable(config.ScopeCluster, "The cluster's defaults", m.brokerSettings[""])
	if err != nil {
		return config.Layers{}, err
	}
	layers := config.Layers{Cluster: cluster, Imported: im.Static}
	dropKafkasOwnMinInSync(cluster, config.Layers{Imported: im.Static})
	var first int32
	for i, node := range im.brokers(m) {
		own, err := im.usable(config.ScopeBroker, fmt.Sprint("Broker ", node), m.brokerSettings[fmt.Sprint(node)])
		if err != nil {
			return config.Layers{}, err
		}
		if i == 0 {
			first, layers.Broker = node, own
		}
		for _, name := range slices.Concat(slices.Sorted(maps.Keys(own)), slices.Sorted(maps.Keys(layers.Broker))) {
			if decidesLifetime(name) && own[name] != layers.Broker[name] {
				return config.Layers{}, fmt.Errorf("brokers %d and %d differ in %s, and there will be only one", first, node, name)
			}
		}
	}
	return layers, nil
}

// dropKafkasOwnMinInSync removes a min.insync.replicas that asks for no more than
// the layers beneath it. Kafka copies that value from its file to the cluster and
// to __transaction_state, and the copy would outrank every later file.
func dropKafkasOwnMinInSync(values config.Values, beneath config.Layers) {
	key := config.MinInSyncReplicas
	if key.In(config.Layers{Topic: values}) <= key.In(beneath) {
		delete(values, key.Name)
	}
}

// brokers lists the given nodes that hold partitions, in the order of their folders.
func (im *importer) brokers(m *metadata) []int32 {
	hosts := map[int32]bool{}
	for _, t := range m.topics {
		for _, p := range t.partitions {
			for _, node := range p.replicas {
				hosts[node] = true
			}
		}
	}
	var nodes []int32
	for _, s := range im.sources {
		if (hosts[s.NodeID] || len(hosts) == 0) && !slices.Contains(nodes, s.NodeID) {
			nodes = append(nodes, s.NodeID)
		}
	}
	return nodes
}

func (im *importer) topicSettings(name string, values config.Values, defaults config.Layers) (config.Values, error) {
	if strings.EqualFold(values["remote.storage.enable"], "true") {
		return nil, fmt.Errorf("topic %s keeps segments in remote storage, which an import cannot reach", name)
	}
	kept, err := im.usable(config.ScopeTopic, "Topic "+name, values)
	if err != nil {
		return nil, err
	}
	if name == meta.TransactionsTopic {
		dropKafkasOwnMinInSync(kept, defaults)
	}
	if err := config.ValidateTopic(defaults.WithTopic(kept)); err != nil {
		return nil, fmt.Errorf("topic %s: %w", name, err)
	}
	return kept, nil
}

// expirySettings decide how long the state of groups, transactions and producers stays.
var expirySettings = []string{
	config.OffsetsRetentionMinutes.Name, config.TransactionalIDExpirationMs.Name, config.ProducerIDExpirationMs.Name,
}

// ReadDefaults reads from a Kafka broker's properties file the defaults for topics
// and the expirySettings. It leaves the rest of the file unjudged.
func ReadDefaults(path string) (config.Values, error) {
	values, err := config.ReadProperties(path)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(config.ProcessRoles.In(config.Layers{Static: values}), "broker") {
		return nil, fmt.Errorf("%s is a controller's file, and retention is set in a broker's", path)
	}
	defaults := config.Values{}
	for name, value := range values {
		name = strings.ToLower(name)
		forLogs := strings.HasPrefix(name, "log.") && !strings.HasPrefix(name, "log.dir")
		forTopics := slices.ContainsFunc(config.TopicTable(), func(s *config.Setting) bool { return s.BrokerName() == name })
		if forLogs || forTopics || slices.Contains(expirySettings, name) {
			defaults[name] = value
		}
	}
	startup, err := config.Check(defaults)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return startup.Values, nil
}
