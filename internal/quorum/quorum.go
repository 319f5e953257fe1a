// Package quorum connects a node to the etcd that holds its cluster's metadata.
// A voter embeds a member behind its controller listener; other nodes are
// clients of the voters, or of an outside etcd.
//
// etcd does all the consensus. This package decides how a member starts: as a
// founder, as a newcomer, or in place of one whose disk is gone. It then keeps
// the member's database small, and ends the sessions of silent brokers.
package quorum

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/etcdstore"
)

const (
	// embeddedPrefix is what the keys start with in the voters' own etcd.
	embeddedPrefix = "/winnow/"

	pollInterval   = 100 * time.Millisecond
	attemptTimeout = 3 * time.Second
)

// store is the meta.SharedStore that Open returns.
type store struct {
	*etcdstore.Store
	// voters is nil for an outside etcd, and member is nil unless this node votes.
	voters *voters
	member *member

	alarm   spaceAlarm
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open is a meta.Opener. It returns a store that has been founded, or that this
// node may found.
func Open(ctx context.Context, node meta.Applicant) (meta.SharedStore, error) {
	s, mayFound, err := connect(ctx, node)
	if err != nil {
		return nil, err
	}
	var background context.Context
	background, s.stop = context.WithCancel(context.Background())
	s.running.Go(func() { s.alarm.follow(background, s.Store, node.Logger) })
	if err := s.prepare(ctx, node, mayFound); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func connect(ctx context.Context, node meta.Applicant) (s *store, mayFound bool, err error) {
	layers := config.Layers{Static: node.Static}
	plan, err := layers.Quorum()
	if err != nil {
		return nil, false, err
	}
	if len(plan.Etcd) > 0 {
		s, err := connectOutside(layers, plan.Etcd, node.Logger)
		return s, true, err
	}
	voters, err := newVoters(layers, plan.Voters, node.Logger)
	if err != nil {
		return nil, false, err
	}
	if plan.Votes {
		m, err := startMember(ctx, node, voters)
		if err != nil {
			return nil, false, err
		}
		return &store{Store: m.store, voters: voters, member: m}, !m.othersHaveCluster, nil
	}
	client, err := dial(voters.urls(), voters.clientTLS())
	if err != nil {
		return nil, false, err
	}
	return &store{Store: etcdstore.New(client, embeddedPrefix), voters: voters}, false, nil
}

func connectOutside(layers config.Layers, endpoints []string, log *slog.Logger) (*store, error) {
	var secure tlsSource
	if strings.HasPrefix(endpoints[0], "https:") {
		keys, err := auth.NewNodeTLS(layers.ForListener("ETCD"), log)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", config.EtcdEndpoints.Name, err)
		}
		secure = keys.ClientConfig
	}
	client, err := dial(endpoints, secure)
	if err != nil {
		return nil, err
	}
	// The slash keeps one cluster's prefix from matching the start of another's.
	return &store{Store: etcdstore.New(client, strings.TrimSuffix(config.EtcdPrefix.In(layers), "/")+"/")}, nil
}

func (s *store) prepare(ctx context.Context, node meta.Applicant, mayFound bool) error {
	err := poll(ctx, node.Logger, "waiting for the metadata store", func(ctx context.Context) error {
		_, err := s.Commit(ctx, meta.Txn{})
		return err
	})
	if err != nil {
		return err
	}
	if node.Own != nil {
		return s.adopt(ctx, node)
	}
	if mayFound && node.ClusterID == "" {
		return s.claim(ctx, node.Logger, "")
	}
	if mayFound {
		return nil // The folder has a cluster, so the store must have it too.
	}
	return poll(ctx, node.Logger, "waiting for the cluster to be founded", func(ctx context.Context) error {
		id, err := s.ClusterID(ctx)
		if err == nil && id == "" {
			err = errors.New("the metadata store is empty")
		}
		return err
	})
}

// adopt makes the metadata of a node that has run alone the cluster's.
func (s *store) adopt(ctx context.Context, node meta.Applicant) error {
	own, err := meta.ReadAll(ctx, node.Own)
	if err != nil {
		return err
	}
	id, err := meta.StoredClusterID(own.Entries)
	if err != nil {
		return err
	}
	if err := s.claim(ctx, node.Logger, id); err != nil {
		return err
	}
	return meta.Transplant(ctx, node.Own, s)
}

func (s *store) claim(ctx context.Context, log *slog.Logger, copyOf string) error {
	return poll(ctx, log, "waiting to found the cluster", func(ctx context.Context) error {
		err := s.Claim(ctx, copyOf)
		if errors.Is(err, etcdstore.ErrBadPrefix) || errors.Is(err, meta.ErrForeignFolder) {
			return refusal{err}
		}
		return err
	})
}

// refusal is an error that trying again will not mend.
type refusal struct{ error }

// poll repeats try until it succeeds or refuses, and says what it waits for.
func poll(ctx context.Context, log *slog.Logger, waiting string, try func(context.Context) error) error {
	for wait := meta.NewWait(log, waiting); ; {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		err := try(attempt)
		cancel()
		if final, ok := errors.AsType[refusal](err); ok || err == nil {
			return final.error
		}
		wait.Failed(err)
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return fmt.Errorf("%s (%s): %w", waiting, err.Error(), ctx.Err())
		}
	}
}

func (s *store) Failed() <-chan error {
	if s.member == nil {
		return nil
	}
	return s.member.failed
}

func (s *store) Quorum(ctx context.Context) meta.Quorum {
	if s.voters == nil {
		return meta.Quorum{Leader: meta.NoNode}
	}
	return s.voters.describe(ctx)
}

func (s *store) OutOfSpace() (full, known bool) { return s.alarm.state() }

func (s *store) Close() error {
	s.stop()
	s.running.Wait()
	if s.member != nil {
		return s.member.close()
	}
	if s.voters != nil {
		s.voters.close()
	}
	return s.Store.Close()
}
