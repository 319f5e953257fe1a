package etcdstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/winnow/winnow/internal/meta"
)

// maxPrefixDepth keeps a claim's comparisons within one transaction.
const maxPrefixDepth = 32

// ErrBadPrefix marks a prefix under which no cluster may be founded.
var ErrBadPrefix = errors.New("choose another etcd.prefix")

// Claim reserves the prefix for a cluster that is about to be founded; copyOf is
// as for meta.Claim. The prefix must be empty, and lie within no other cluster's.
// Claim does nothing if a cluster has been founded there, or has the same claim.
// After any error but ErrBadPrefix and meta.ErrForeignFolder, call it again.
func (s *Store) Claim(ctx context.Context, copyOf string) error {
	response, err := s.client.Txn(ctx).Then(
		clientv3.OpGet(s.prefix+meta.ClusterKey),
		clientv3.OpGet(s.prefix+meta.ClaimKey),
		clientv3.OpGet(s.prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(1)),
		s.barrier(),
	).Commit()
	if err != nil {
		return translate(err)
	}
	clusters := response.Responses[0].GetResponseRange().Kvs
	claims := response.Responses[1].GetResponseRange().Kvs
	keys := response.Responses[2].GetResponseRange().Kvs

	claim := meta.Claim(copyOf)
	switch {
	case len(clusters) > 0 && meta.Versioned(clusters[0].Value):
		return nil
	case len(claims) > 0 && bytes.Equal(claims[0].Value, claim.Value):
		return nil
	case len(claims) > 0 && meta.Versioned(claims[0].Value) && copyOf == "":
		return errors.New("a node that ran alone has begun to copy its metadata here, and must finish")
	case len(claims) > 0 && meta.Versioned(claims[0].Value):
		return fmt.Errorf("%w: another is being founded under %q", meta.ErrForeignFolder, s.prefix)
	case len(keys) > 0:
		return fmt.Errorf("%q in etcd holds keys that are not this cluster's, such as %.200q: %w",
			s.prefix, keys[0].Key, ErrBadPrefix)
	}
	return s.writeClaim(ctx, claim)
}

// writeClaim is atomic, so of two prefixes that nest and are claimed at once,
// one is refused.
func (s *Store) writeClaim(ctx context.Context, claim meta.Entry) error {
	guards, err := s.checkOuterPrefixes(ctx)
	if err != nil {
		return err
	}
	empty := clientv3.Compare(clientv3.CreateRevision(s.prefix), "=", 0).WithPrefix()
	put := clientv3.OpPut(s.prefix+claim.Key, string(claim.Value))
	response, err := s.client.Txn(ctx).If(append(guards, empty)...).Then(put).Commit()
	if err == nil && !response.Succeeded {
		return meta.ErrConflict
	}
	return translate(err)
}

// checkOuterPrefixes refuses a prefix within another cluster's. Its guards hold
// for as long as that verdict does.
func (s *Store) checkOuterPrefixes(ctx context.Context) (guards []clientv3.Cmp, err error) {
	if strings.Count(s.prefix, "/") > maxPrefixDepth {
		return nil, fmt.Errorf("a prefix may have %d slashes: %w", maxPrefixDepth, ErrBadPrefix)
	}
	outer := ""
	for part := range strings.SplitAfterSeq(s.prefix, "/") {
		outer += part
		if outer == s.prefix {
			break
		}
		for _, key := range []string{outer + meta.ClusterKey, outer + meta.ClaimKey} {
			response, err := s.client.Get(ctx, key)
			if errors.Is(err, rpctypes.ErrPermissionDenied) {
				continue // etcd's roles confine this cluster to its own prefix.
			}
			if err != nil {
				return nil, translate(err)
			}
			var revision int64
			if len(response.Kvs) > 0 {
				revision = response.Kvs[0].ModRevision
			}
			if revision > 0 && meta.Versioned(response.Kvs[0].Value) {
				return nil, fmt.Errorf("%q in etcd lies within %q, which is another cluster's: %w",
					s.prefix, outer, ErrBadPrefix)
			}
			guards = append(guards, clientv3.Compare(clientv3.ModRevision(key), "=", revision))
		}
	}
	return guards, nil
}
