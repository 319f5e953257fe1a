// Package httpapi serves the JSON API under /api/v1 and the health checks, and
// puts the console and the metrics behind the same guards.
//
// A handler decodes, calls package admin, which authorizes, and encodes. Keys
// and values travel only in bodies, because proxies and browsers log URLs.
package httpapi

import (
	_ "embed" // For the OpenAPI file.
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/auth"
)

const (
	apiPrefix = "/api/v1"

	maxHeaderBytes = 32 << 10
	// maxBodyBytes leaves room for an erasure of 100,000 long keys.
	maxBodyBytes = 64 << 20
	// maxRequests are served at once.
	maxRequests = 256

	headerTimeout = 10 * time.Second
	bodyTimeout   = time.Minute
	// writeTimeout is how long a client may leave a response unread.
	writeTimeout = time.Minute
	idleTimeout  = 2 * time.Minute
)

//go:embed openapi.yaml
var openAPI []byte

// Options configure the handler.
type Options struct {
	Admin     *admin.Service
	Logger    *slog.Logger
	ClusterID string
	// Authenticate tells who sent a request. Its error means 401.
	Authenticate func(*http.Request) (auth.Identity, error)
	// Hosts are the names that the Host header may hold, besides localhost and IP addresses.
	Hosts []string
	// Ready returns why the node should be sent no traffic, or nil.
	Ready func() error
	// Console is mounted at / and Metrics at /metrics. Either may be nil.
	Console, Metrics http.Handler
}

type api struct {
	Options
	admin *admin.Service
}

// route is one operation under apiPrefix. Its handler returns the response's
// body, or nil if it has written one itself or there is none.
type route struct {
	method, path string
	status       int
	handle       func(*request) (any, error)
}

func (a *api) routes() []route {
	const get, post, patch, remove = http.MethodGet, http.MethodPost, http.MethodPatch, http.MethodDelete
	return []route{
		{get, "/cluster", http.StatusOK, a.overview},
		{get, "/cluster/settings", http.StatusOK, a.settings},
		{patch, "/cluster/settings", http.StatusOK, a.alterSettings},
		{post, "/cluster/settings/preview", http.StatusOK, a.previewSettings},

		{get, "/topics", http.StatusOK, a.topics},
		{post, "/topics", http.StatusCreated, a.createTopic},
		{get, "/topics/{topic}", http.StatusOK, a.topic},
		{remove, "/topics/{topic}", http.StatusNoContent, a.deleteTopic},
		{post, "/topics/{topic}/partitions", http.StatusNoContent, a.growTopic},
		{get, "/topics/{topic}/settings", http.StatusOK, a.settings},
		{patch, "/topics/{topic}/settings", http.StatusOK, a.alterSettings},
		{post, "/topics/{topic}/settings/preview", http.StatusOK, a.previewSettings},

		{get, "/topics/{topic}/explain", http.StatusOK, a.explain},
		{post, "/topics/{topic}/compactions", http.StatusAccepted, a.compact},
		{get, "/topics/{topic}/compactions/{id}", http.StatusOK, a.compaction},
		{post, "/topics/{topic}/purge", http.StatusOK, a.purge},
		{get, "/topics/{topic}/damage", http.StatusOK, a.damage},
		{post, "/topics/{topic}/damage/drop", http.StatusOK, a.dropDamage},

		{get, "/topics/{topic}/records", http.StatusOK, a.records},
		{post, "/topics/{topic}/records", http.StatusCreated, a.produce},
		{post, "/topics/{topic}/get", http.StatusOK, a.get},
		{post, "/topics/{topic}/history", http.StatusOK, a.keyHistory},
		{get, "/topics/{topic}/snapshot", http.StatusOK, a.snapshot},

		{post, "/erasures", http.StatusAccepted, a.erase},
		{post, "/erasures/dry-run", http.StatusOK, a.eraseDryRun},
		{get, "/receipts", http.StatusOK, a.receipts},
		{get, "/receipts/{id}", http.StatusOK, a.receipt},

		{get, "/groups", http.StatusOK, a.groups},
		{get, "/groups/{group}", http.StatusOK, a.group},

		{get, "/audit", http.StatusOK, a.audit},
		{get, "/openapi.yaml", http.StatusOK, describeAPI},
	}
}

// newHandler returns the handler of the whole HTTP port.
func newHandler(opts Options) http.Handler {
	a := &api{Options: opts, admin: opts.Admin}
	guarded := http.NewServeMux()
	guarded.Handle("/api/", a.router())
	if opts.Metrics != nil {
		guarded.Handle("/metrics", a.metrics())
	}
	if opts.Console != nil {
		guarded.Handle("/", opts.Console)
	}

	// Probes come from load balancers, with any Host and no login.
	root := http.NewServeMux()
	root.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { probe(w, nil) })
	root.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) { probe(w, opts.Ready()) })
	root.Handle("/", newGuard(opts, guarded))
	return root
}

func (a *api) router() http.Handler {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, route := range a.routes() {
		mux.Handle(route.method+" "+apiPrefix+route.path, a.serve(route))
		methods[route.path] = append(methods[route.path], route.method)
	}
	for path, allowed := range methods {
		mux.HandleFunc(apiPrefix+path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			writeError(w, refuse(http.StatusMethodNotAllowed, "this path takes %s", strings.Join(allowed, " or ")))
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		writeError(w, refuse(http.StatusNotFound, "there is no such path; %s/openapi.yaml lists them", apiPrefix))
	})
	return mux
}

// metrics name every topic and group, so they need Describe on the cluster.
func (a *api) metrics() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := a.admin.CheckMonitoring(Identity(r)); err != nil {
			writeError(w, err)
			return
		}
		a.Metrics.ServeHTTP(w, r)
	})
}

func probe(w http.ResponseWriter, problem error) {
	if problem != nil {
		writeJSON(w, http.StatusServiceUnavailable, map[string]string{"status": "unavailable", "reason": problem.Error()})
		return
	}
	writeJSON(w, http.StatusOK, map[string]string{"status": "ok"})
}

func describeAPI(r *request) (any, error) {
	r.response.Header().Set("Content-Type", "application/yaml")
	_, _ = r.response.Write(openAPI) // A client that has left needs no answer.
	return nil, nil
}
