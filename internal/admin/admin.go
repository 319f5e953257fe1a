// Package admin holds the operations that the HTTP API and the console offer.
//
// Any node answers for the whole cluster, by calling the nodes that lead or hold
// the partitions. Every operation takes the caller's identity and applies the
// ACLs of the Kafka port; listings leave out what the caller may not see. A node
// that does not answer is reported as unreachable and fails no listing.
package admin

import (
	"context"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/cleaner"
	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/erase"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/group"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/peer"
	"github.com/winnow/winnow/internal/policy"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/storage"
)

// Options are the parts of this node that the service works with.
type Options struct {
	Controller *controller.Controller
	Replicas   *replica.Manager
	Store      *storage.Store
	Cleaner    *cleaner.Cleaner
	Groups     *group.Coordinator
	Erasures   *erase.Coordinator
	Peers      *peer.Pool
	Authorizer *auth.Authorizer
	Clock      *clock.Clock
	Logger     *slog.Logger
	Version    string
}

// Service is safe for concurrent use.
type Service struct {
	opts        Options
	compactions *compactions
	gate        erase.Gate
	// scans holds a token for each running snapshot or audit, which bounds their memory.
	scans chan struct{}

	survey       method[surveyRequest, nodeSurvey]
	losses       method[[]Position, []Position]
	expiry       method[proposal, []expiry]
	read         method[readRequest, RecordPage]
	versions     method[keyRequest, keyVersions]
	write        method[writeRequest, writeResult]
	purge        method[partitionsRequest, []PurgedPartition]
	trim         method[trimRequest, struct{}]
	damage       method[damageRequest, []Damage]
	compact      method[compactionRequest, nodeCompaction]
	compactState method[compactionRequest, nodeCompaction]
	groups       method[struct{}, []Group]
}

// New registers the methods that other nodes call. Nodes of different releases
// call each other: a method's fields may only grow.
func New(opts Options) *Service {
	s := &Service{opts: opts, compactions: newCompactions(), scans: make(chan struct{}, scansAtOnce)}
	s.survey = register(s, "admin.survey", s.surveyHere)
	s.losses = register(s, "admin.losses", s.lossesHere)
	s.expiry = register(s, "admin.expiry", s.expiryHere)
	s.read = register(s, "admin.read", s.readHere)
	s.versions = register(s, "admin.versions", s.versionsHere)
	s.write = register(s, "admin.write", s.writeHere)
	s.purge = register(s, "admin.purge", s.purgeHere)
	s.trim = register(s, "admin.trim", s.trimHere)
	s.damage = register(s, "admin.damage", s.damageHere)
	s.compact = register(s, "admin.compact", s.compactHere)
	s.compactState = register(s, "admin.compaction", s.compactionHere)
	s.groups = register(s, "admin.groups", s.groupsHere)
	return s
}

// Close stops waiting for the compactions that were asked for.
func (s *Service) Close() { s.compactions.close() }

// System is the broker itself, which may do everything. No client can log in as
// it, because every client's principal is of the type User.
var System = auth.Identity{Principal: "Winnow:system"}

func (s *Service) allowed(who auth.Identity, op auth.Operation, resource auth.Resource) bool {
	return who == System || s.opts.Authorizer.Allowed(who, op, resource)
}

func (s *Service) check(who auth.Identity, op auth.Operation, resource auth.Resource) error {
	if who == System {
		return nil
	}
	return s.opts.Authorizer.Check(who, op, resource)
}

// withCaller has the changes that are made with the context logged as who's.
func (s *Service) withCaller(ctx context.Context, who auth.Identity) context.Context {
	return auditlog.WithCaller(ctx, s.opts.Logger, auditlog.Caller{Principal: who.Principal, Host: who.Host, Listener: "HTTP"})
}

// topic authorizes before it looks, so a refusal does not tell whether the topic exists.
func (s *Service) topic(who auth.Identity, name string, ops ...auth.Operation) (*meta.Topic, error) {
	for _, op := range ops {
		if err := s.check(who, op, auth.Topic(name)); err != nil {
			return nil, err
		}
	}
	topic := s.opts.Controller.Image().Topic(name)
	if topic == nil {
		return nil, unknownTopic(name)
	}
	return topic, nil
}

// userTopic is topic for operations on records, which the broker's own topics refuse.
func (s *Service) userTopic(who auth.Identity, name string, op auth.Operation) (*meta.Topic, error) {
	if err := s.check(who, op, auth.Topic(name)); err != nil {
		return nil, err
	}
	if meta.IsInternal(name) {
		return nil, errcode.New(kerr.InvalidTopicException, "topic %s is internal: only the broker works on its records", name)
	}
	return s.topic(who, name)
}

func unknownTopic(name string) error {
	return errcode.New(kerr.UnknownTopicOrPartition, "topic %.249s does not exist", name)
}

func policySettings(layers config.Layers) policy.Settings {
	return policy.Settings{Topic: layers.TopicSettings(), CheckIntervalMs: config.RetentionCheckIntervalMs.In(layers)}
}

// instant is the time at ms, or nil for one that never comes. JSON has no way
// to write a year past 9999, so that counts as never.
func instant(ms int64) *time.Time {
	const endOfYear9999Ms = 253402300799999
	if ms > endOfYear9999Ms {
		return nil
	}
	return new(time.UnixMilli(max(ms, 0)).UTC())
}

func earlier(a, b *time.Time) *time.Time {
	if a == nil || b != nil && b.Before(*a) {
		return b
	}
	return a
}
