package controller

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
)

// passedOverNamespace has a record for each internal partition that an operator
// left with fewer replicas than are configured. It lists the brokers that the
// operator could have chosen, which the controller then does not add.
const passedOverNamespace = "passed-over"

// internalFactor is the replication factor that an internal topic should have.
func (r rules) internalFactor(topic string) int {
	if topic == meta.TransactionsTopic {
		return config.TransactionsTopicReplicationFactor.In(r.layers)
	}
	return config.OffsetsTopicReplicationFactor.In(r.layers)
}

// growInternalTopics starts the moves that bring the internal topics up to their
// factors, and reports whether the draft had room. It waits until brokers have
// stopped arriving, so as to choose among all their racks.
func (r rules) growInternalTopics(d *meta.Draft) (done bool) {
	if !r.patient {
		return true
	}
	for _, name := range []string{meta.OffsetsTopic, meta.TransactionsTopic, meta.ErasuresTopic} {
		t := d.Topic(name)
		if t == nil {
			continue
		}
		factor, edits := r.internalFactor(name), d.Edits()
		done := r.editAll(d, []*meta.Topic{t}, func(p *partition) { p.growTo(factor) })
		if name == meta.TransactionsTopic && d.Edits() > edits {
			r.raiseTransactionsMinISR(d)
		}
		if !done {
			return false
		}
	}
	return true
}

func (p *partition) growTo(factor int) {
	if len(p.Replicas) >= factor || p.Reassigning() || p.Leader == meta.NoNode {
		return
	}
	stored, _ := p.image.Record(passedOverNamespace, p.name())
	passedOver := decodeNodes(stored)
	var holders, candidates []*meta.Broker
	for _, b := range p.image.Brokers() {
		if p.HasReplica(b.ID) {
			holders = append(holders, b)
		} else if b.State == meta.Active && !slices.Contains(passedOver, b.ID) {
			candidates = append(candidates, b)
		}
	}
	if len(candidates) == 0 {
		return
	}
	missing := factor - len(p.Replicas)
	chosen := spread(holders, rotate(candidates, int(p.number)), len(holders)+missing)
	target := p.Replicas
	for _, b := range chosen[len(holders):] {
		target = with(target, b.ID)
	}
	p.retarget(target)
}

// raiseTransactionsMinISR gives the topic the minimum that it would be created
// with now. The other internal topics have none of their own, and inherit it.
func (r rules) raiseTransactionsMinISR(d *meta.Draft) {
	settings := d.Topic(meta.TransactionsTopic).Settings
	wanted := config.TransactionsTopicMinInSync.In(r.layers)
	if config.MinInSyncReplicas.In(r.layers.WithTopic(settings)) >= wanted {
		return
	}
	raised := config.Values{}
	maps.Copy(raised, settings)
	raised[config.MinInSyncReplicas.Name] = strconv.Itoa(wanted)
	d.SetTopicSettings(meta.TransactionsTopic, raised)
}

// notePassedOver follows an operator's move, or its cancellation.
func (p *partition) notePassedOver(d *meta.Draft) {
	if !p.topic.Internal() {
		return
	}
	var passedOver []int32
	if target := without(p.Replicas, p.Removing...); len(target) < p.internalFactor(p.topic.Name) {
		for _, b := range d.Brokers() {
			passedOver = append(passedOver, b.ID)
		}
		passedOver = without(passedOver, target...)
	}
	setPassedOver(d, p.name(), passedOver)
}

// forgetPassedOver makes a broker that later takes the node's id a new one. It
// reports whether the draft had room.
func forgetPassedOver(d *meta.Draft, node int32) (done bool) {
	for _, record := range slices.Clone(d.Records(passedOverNamespace)) {
		nodes := decodeNodes(record.Value)
		if !slices.Contains(nodes, node) {
			continue
		}
		if d.Full() {
			return false
		}
		setPassedOver(d, record.Key, without(nodes, node))
	}
	return true
}

func setPassedOver(d *meta.Draft, partition string, nodes []int32) {
	if len(nodes) == 0 {
		d.DeleteRecord(passedOverNamespace, partition)
		return
	}
	text, _ := json.Marshal(nodes) // Numbers always encode.
	d.PutRecord(passedOverNamespace, partition, text)
}

func decodeNodes(text []byte) (nodes []int32) {
	_ = json.Unmarshal(text, &nodes) // A missing record lists none.
	return nodes
}

func (p *partition) name() string {
	return meta.TopicPartition{Topic: p.topic.Name, Partition: p.number}.String()
}
