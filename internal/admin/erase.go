package admin

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/erase"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

const (
	defaultReceipts = 100
	maxReceipts     = 10_000
	maxPatternBytes = 4096
)

// EraseRequest names keys, and either a topic or a pattern.
type EraseRequest struct {
	Topic string
	// Pattern is a regular expression for whole topic names. It matches neither
	// internal topics nor those that the caller may not describe.
	Pattern string
	// TopicIDs, if there are any, are the topics that a dry run listed. The request
	// covers only those, and fails if one of them is gone.
	TopicIDs    []meta.TopicID
	Keys        [][]byte
	Reference   string
	NoTombstone bool
	// Token is as in erase.Request.
	Token string
}

// EraseDryRun counts what Erase would remove. It needs the same rights.
func (s *Service) EraseDryRun(ctx context.Context, who auth.Identity, request EraseRequest) (erase.Estimate, error) {
	order, err := s.eraseOrder(ctx, who, request)
	if err != nil {
		return erase.Estimate{}, err
	}
	var estimate erase.Estimate
	err = acrossFailover(ctx, func() (err error) {
		estimate, err = s.opts.Erasures.Estimate(ctx, order)
		return err
	})
	return estimate, err
}

// Erase returns a pending receipt once the order is durable; ask Receipt for its
// progress. It needs Delete on every topic.
func (s *Service) Erase(ctx context.Context, who auth.Identity, request EraseRequest) (erase.Receipt, error) {
	order, err := s.eraseOrder(ctx, who, request)
	if err != nil {
		return erase.Receipt{}, err
	}
	return s.opts.Erasures.Submit(ctx, order)
}

func (s *Service) eraseOrder(ctx context.Context, who auth.Identity, request EraseRequest) (order erase.Request, err error) {
	order = erase.Request{
		Keys: request.Keys, RequestedBy: who.Principal, Reference: request.Reference,
		NoTombstone: request.NoTombstone, Token: request.Token,
	}
	// This node may not have heard yet of a topic or a partition that holds the keys.
	if err := s.opts.Controller.Sync(ctx); err != nil {
		return order, err
	}
	names := []string{request.Topic}
	switch {
	case (request.Topic == "") == (request.Pattern == ""):
		return order, invalidField("topic", "give either a topic or a pattern")
	case request.Pattern != "":
		if names, err = s.matchingTopics(who, request.Pattern); err != nil {
			return order, err
		}
	}
	if len(request.TopicIDs) > 0 {
		if names, err = s.listedTopics(names, request.TopicIDs); err != nil {
			return order, err
		}
	}
	for _, name := range names {
		topic, err := s.userTopic(who, name, auth.Delete)
		if err != nil {
			return order, err
		}
		order.Topics = append(order.Topics, topic)
	}
	if err := erase.CheckKeys(request.Keys); err != nil {
		return order, fieldErrors{"keys": err}
	}
	if err := erase.CheckReference(request.Reference, request.Keys); err != nil {
		return order, fieldErrors{"reference": err}
	}
	return order, nil
}

// listedTopics keeps the names of the topics that have one of the ids. Each id must be among them.
func (s *Service) listedTopics(names []string, ids []meta.TopicID) ([]string, error) {
	missing := map[meta.TopicID]bool{}
	for _, id := range ids {
		missing[id] = true
	}
	var listed []string
	image := s.opts.Controller.Image()
	for _, name := range names {
		if topic := image.Topic(name); topic != nil && missing[topic.ID] {
			listed = append(listed, name)
			delete(missing, topic.ID)
		}
	}
	if len(missing) > 0 {
		return nil, errcode.New(kerr.UnknownTopicID, "a topic has been deleted since the dry run listed it, so nothing was erased")
	}
	return listed, nil
}

func (s *Service) matchingTopics(who auth.Identity, pattern string) (names []string, err error) {
	if len(pattern) > maxPatternBytes {
		return nil, invalidField("pattern", "the pattern is over %d bytes", maxPatternBytes)
	}
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		return nil, invalidField("pattern", "the pattern is not a regular expression (for any text, write .*): %w", err)
	}
	compiled.Longest()
	for _, topic := range s.opts.Controller.Image().Topics() {
		if !topic.Internal() && compiled.FindString(topic.Name) == topic.Name && s.allowed(who, auth.Describe, auth.Topic(topic.Name)) {
			names = append(names, topic.Name)
		}
	}
	if len(names) == 0 {
		return nil, fieldErrors{"pattern": errcode.New(kerr.UnknownTopicOrPartition,
			"no topic's whole name matches the regular expression %q (for any text, write .*)", pattern)}
	}
	return names, nil
}

// Receipt returns one receipt. It needs Describe on all of its topics.
func (s *Service) Receipt(ctx context.Context, who auth.Identity, id string) (erase.Receipt, error) {
	if id = strings.ToLower(strings.TrimSpace(id)); id != "" {
		found, err := s.opts.Erasures.Receipts(ctx, erase.Query{ID: id})
		if err != nil {
			return erase.Receipt{}, err
		}
		if len(found) == 1 && s.maySee(who, found[0]) {
			return found[0], nil
		}
	}
	return erase.Receipt{}, errcode.New(kerr.ResourceNotFound, "there is no receipt %.40q", id)
}

// Receipts lists those that the caller may see, newest first.
func (s *Service) Receipts(ctx context.Context, who auth.Identity, query erase.Query) ([]erase.Receipt, error) {
	query.ID, query.Limit = "", cmp.Or(query.Limit, defaultReceipts)
	switch {
	case query.Limit < 1 || query.Limit > maxReceipts:
		return nil, invalidField("limit", "the limit must be from 1 to %d", maxReceipts)
	case !slices.Contains([]string{"", erase.Pending, erase.Complete, erase.Incomplete}, query.State):
		return nil, invalidField("state", "the state must be %s, %s or %s", erase.Pending, erase.Complete, erase.Incomplete)
	}
	if query.Before != "" {
		last, err := s.Receipt(ctx, who, query.Before)
		if err != nil {
			return nil, err
		}
		query.Before = last.ID
	}
	receipts := []erase.Receipt{}
	for len(receipts) < query.Limit {
		page, err := s.opts.Erasures.Receipts(ctx, query)
		if err != nil || len(page) == 0 {
			return receipts, err
		}
		query.Before = page[len(page)-1].ID
		receipts = append(receipts, slices.DeleteFunc(page, func(r erase.Receipt) bool { return !s.maySee(who, r) })...)
	}
	return receipts[:query.Limit], nil
}

func (s *Service) maySee(who auth.Identity, receipt erase.Receipt) bool {
	return !slices.ContainsFunc(receipt.Topics, func(name string) bool { return !s.allowed(who, auth.Describe, auth.Topic(name)) })
}
