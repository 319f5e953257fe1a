package kafkaapi

import (
	"context"
	"log/slog"
	"slices"

	"golang.org/x/time/rate"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/peer"
	"github.com/winnow/winnow/internal/replica"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/wire"
)

// Options gives an API the parts that it calls.
type Options struct {
	Controller *controller.Controller
	Replicas   *replica.Manager
	Store      *storage.Store
	Peers      *peer.Pool
	Security   *auth.Security
	Logger     *slog.Logger

	// VerifyTransaction is asked before a batch opens a transaction on a
	// partition. With add, it also adds the partition to the transaction.
	VerifyTransaction func(ctx context.Context, transactionalID string, producerID int64, producerEpoch int16, tp meta.TopicPartition, add bool) error
	// Features holds the feature levels that ApiVersions reports.
	Features map[string]int16
	// HTTPURL is where Winnow's own commands find this broker's HTTP API.
	HTTPURL string
}

// API is the table of requests, and serves those that concern the broker itself.
type API struct {
	Options
	routes   map[int16]Route
	warnings *rate.Limiter
}

// New returns an API that serves its own requests and the given ones.
func New(opts Options, more ...[]Route) *API {
	a := &API{Options: opts, routes: map[int16]Route{}, warnings: rate.NewLimiter(1, 10)}
	for _, r := range slices.Concat(a.ownRoutes(), slices.Concat(more...)) {
		a.routes[r.key] = r
	}
	return a
}

func (a *API) ownRoutes() []Route {
	return []Route{
		route(0, 5, a.apiVersions),
		route(0, 13, a.metadata),
		route(0, 2, a.describeCluster),
		route(0, 0, a.describeTopicPartitions),
		route(0, 0, a.envelope),

		replyRoute(3, 13, a.produce),
		replyRoute(4, 18, a.fetch),
		route(1, 11, a.listOffsets),
		route(2, 4, a.offsetForLeaderEpoch),
		route(0, 2, a.deleteRecords),
		route(1, 5, a.describeLogDirs),

		route(2, 7, a.createTopics),
		route(1, 6, a.deleteTopics),
		route(0, 3, a.createPartitions),

		route(1, 4, a.describeConfigs),
		route(0, 2, a.alterConfigs),
		route(0, 1, a.incrementalAlterConfigs),
		route(0, 1, a.listConfigResources),

		route(1, 3, a.describeACLs),
		route(1, 3, a.createACLs),
		route(1, 3, a.deleteACLs),
		route(0, 0, a.describeScramUsers),
		route(0, 0, a.alterScramUsers),
		route(0, 1, a.describeClientQuotas),
		route(0, 1, a.alterClientQuotas),
	}
}

// Versions implements wire.Handler.
func (a *API) Versions(key int16) (minVersion, maxVersion int16, ok bool) {
	r, ok := a.routes[key]
	return r.minVersion, r.maxVersion, ok
}

// Handle implements wire.Handler.
func (a *API) Handle(ctx context.Context, req *wire.Request) (wire.Reply, error) {
	c := &caller{
		Identity:     req.Identity,
		ClientID:     req.ClientID,
		Listener:     req.Listener,
		requestBytes: req.Size,
		rationed:     req.Rationed,
		authorizer:   a.Security.Authorizer,
	}
	ctx = auditlog.WithCaller(ctx, a.Logger, auditlog.Caller{Principal: c.Principal, Host: c.Host, Listener: c.Listener, ClientID: c.ClientID})
	return a.routes[req.Body.Key()].serve(ctx, c, req.Body)
}
