package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/storage"
)

// Damage is a stretch of a partition's leader that holds no readable batch.
type Damage struct {
	Partition int32 `json:"partition"`
	Broker    int32 `json:"broker"`
	storage.Damage
}

// DamageList is damage by partition and offset.
type DamageList struct {
	Damage []Damage `json:"damage"`
}

// damageRequest with nothing to drop only lists.
type damageRequest struct {
	partitionsRequest
	Drop []Damage `json:"drop"`
}

// Damage lists what a topic's leaders have found damaged. It needs the right to drop it.
func (s *Service) Damage(ctx context.Context, who auth.Identity, name string) (DamageList, error) {
	return s.DropDamage(ctx, who, name, nil)
}

// DropDamage gives up exactly the given damage, and returns what is left. It needs
// Delete on the topic or, for an internal one, Alter on the cluster.
func (s *Service) DropDamage(ctx context.Context, who auth.Identity, name string, drop []Damage) (DamageList, error) {
	op, resource := auth.Delete, auth.Topic(name)
	if meta.IsInternal(name) {
		op, resource = auth.Alter, auth.Cluster()
	}
	if err := s.check(who, op, resource); err != nil {
		return DamageList{}, err
	}
	topic, err := s.topic(who, name)
	if err != nil {
		return DamageList{}, err
	}
	shares, err := s.byLeader(topic)
	if err != nil {
		return DamageList{}, err
	}
	requests := map[int32]damageRequest{}
	for node, share := range shares {
		requests[node] = damageRequest{share, drop}
	}
	for _, d := range drop {
		auditlog.Record(s.withCaller(ctx, who), nil, "dropping damage on request",
			"topic", name, "partition", d.Partition, "first_offset", d.First, "last_offset", d.Next-1)
	}
	byNode, failures := s.damage.callEach(ctx, requests)
	if err := firstFailure(failures); err != nil {
		return DamageList{}, err
	}

	left := []Damage{}
	for _, found := range byNode {
		left = append(left, found...)
	}
	slices.SortFunc(left, func(a, b Damage) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.First, b.First))
	})
	return DamageList{left}, nil
}

func (s *Service) damageHere(ctx context.Context, request damageRequest) ([]Damage, error) {
	var left []Damage
	self := s.opts.Controller.NodeID()
	for _, number := range request.Partitions {
		p, err := s.led(request.Topic, number)
		if err != nil {
			return nil, err
		}
		// A sweep may have moved the bytes since they were listed, but not their offsets.
		err = p.DropDamage(ctx, func(found storage.Damage) bool {
			return slices.ContainsFunc(request.Drop, func(d Damage) bool {
				return d.Partition == number && d.Broker == self && d.First == found.First && d.Next == found.Next
			})
		})
		if err != nil {
			return nil, err
		}
		for _, found := range p.Log().Damage() {
			left = append(left, Damage{number, self, found})
		}
	}
	return left, nil
}
