package kafkaapi

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// isPrivateTopic reports whether a topic holds the secrets of running erasures.
// It is left out of listings, and clients can neither read nor change it. It
// can still be described, so that it can be reassigned.
func isPrivateTopic(name string) bool { return name == meta.ErasuresTopic }

// checkTopic authorizes reading a topic's records or changing the topic.
func (c *caller) checkTopic(op auth.Operation, name string) error {
	if isPrivateTopic(name) {
		return errcode.New(kerr.TopicAuthorizationFailed, "only brokers may use %s", name)
	}
	return c.check(op, auth.Topic(name))
}

// visibleTopics lists the topics that the caller may describe, by name.
func (c *caller) visibleTopics(image *meta.Image) []*meta.Topic {
	var visible []*meta.Topic
	for _, topic := range image.Topics() {
		if !isPrivateTopic(topic.Name) && c.allowed(auth.Describe, auth.Topic(topic.Name)) {
			visible = append(visible, topic)
		}
	}
	return visible
}

// missingTopic is the error for a name that no topic has.
func missingTopic(name string) error {
	if err := controller.ValidateTopicName(name); err != nil {
		return err
	}
	return errcode.New(kerr.UnknownTopicOrPartition, "there is no topic %q", name)
}

// endpoint is a live broker as one listener's clients reach it. Its fields are
// those of kmsg's broker structs, so that it converts to them.
type endpoint struct {
	NodeID      int32
	Host        string
	Port        int32
	Rack        *string
	UnknownTags kmsg.Tags
}

func (c *caller) endpointOf(broker *meta.Broker) (endpoint, bool) {
	if broker == nil {
		return endpoint{}, false
	}
	listener, ok := broker.Listener(c.Listener)
	e := endpoint{NodeID: broker.ID, Host: listener.Host, Port: listener.Port}
	if broker.Rack != "" {
		e.Rack = &broker.Rack
	}
	return e, ok
}

// reaches reports whether a broker is live and has the caller's listener.
func (c *caller) reaches(image *meta.Image, node int32) bool {
	_, ok := c.endpointOf(image.Broker(node))
	return ok && image.Live(node)
}

// controllerFor names the broker that the caller should send changes to. Any
// broker makes them, so this one stands in when the controller is out of reach.
func (a *API) controllerFor(c *caller, image *meta.Image) int32 {
	if id := image.ControllerID(); c.reaches(image, id) {
		return id
	}
	return a.Controller.NodeID()
}

func offlineReplicas(image *meta.Image, p *meta.Partition) []int32 {
	var offline []int32
	for _, node := range p.Replicas {
		if !image.Live(node) {
			offline = append(offline, node)
		}
	}
	return offline
}
