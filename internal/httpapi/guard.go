package httpapi

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/winnow/winnow/internal/auth"
)

var securityHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"Cache-Control":                "no-store",
	"Cross-Origin-Resource-Policy": "same-origin",
	"Referrer-Policy":              "same-origin",
	"X-Content-Type-Options":       "nosniff",
}

// ClusterHeader names the cluster that a request is meant for. Behind a tunnel
// or a port mapping, the address that a broker gives out may be another's.
const ClusterHeader = "Winnow-Cluster-Id"

type identityKey struct{}

// Identity returns who sent a request that has passed the guards.
func Identity(r *http.Request) auth.Identity {
	who, _ := r.Context().Value(identityKey{}).(auth.Identity)
	return who
}

// guard stands before everything but the probes.
type guard struct {
	opts        Options
	next        http.Handler
	crossOrigin *http.CrossOriginProtection
	// requests holds a token for each request.
	requests chan struct{}
}

func newGuard(opts Options, next http.Handler) *guard {
	return &guard{
		opts: opts, next: next, crossOrigin: http.NewCrossOriginProtection(), requests: make(chan struct{}, maxRequests),
	}
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer g.logPanic(r)
	for name, value := range securityHeaders {
		w.Header().Set(name, value)
	}
	select {
	case g.requests <- struct{}{}:
		defer func() { <-g.requests }()
	default:
		writeError(w, refuse(http.StatusServiceUnavailable, "the broker is serving %d HTTP requests already", maxRequests))
		return
	}

	control := http.NewResponseController(w)
	if r.ContentLength != 0 {
		_ = control.SetReadDeadline(time.Now().Add(bodyTimeout)) // Only a test's recorder has no deadlines.
	}
	w = patientWriter{w, control}
	who, err := g.admit(r)
	if err != nil {
		writeError(w, err)
		return
	}
	g.next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), identityKey{}, who)))
}

func (g *guard) admit(r *http.Request) (auth.Identity, error) {
	// A page elsewhere can point its own name at this address, and would then
	// count as the same origin. It cannot send one of our names as the Host.
	if !g.knownHost(r.Host) {
		return auth.Identity{}, refuse(http.StatusForbidden, "this broker does not go by that host name; add it to http.allowed.hosts")
	}
	if g.crossOrigin.Check(r) != nil || foreignRead(r) {
		return auth.Identity{}, refuse(http.StatusForbidden, "requests from other sites are refused")
	}
	who, err := g.opts.Authenticate(r)
	if err != nil {
		return who, refuse(http.StatusUnauthorized, "%s", err)
	}
	if wanted := r.Header.Get(ClusterHeader); wanted != "" && wanted != g.opts.ClusterID {
		return who, refuse(http.StatusMisdirectedRequest, "this HTTP address belongs to another cluster; check the broker's http.advertised.address")
	}
	if r.ContentLength > maxBodyBytes {
		return who, &http.MaxBytesError{Limit: maxBodyBytes}
	}
	return who, nil
}

func (g *guard) knownHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.TrimSuffix(strings.Trim(host, "[]"), ".")
	_, err := netip.ParseAddr(host)
	same := func(name string) bool { return name != "" && strings.EqualFold(name, host) }
	return err == nil || same("localhost") || slices.ContainsFunc(g.opts.Hosts, same)
}

// foreignRead reports whether another site is loading from this one, which
// net/http allows. Following a link to the console is not that.
func foreignRead(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin", "none":
		return false
	case "":
		origin := r.Header.Get("Origin")
		return origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host
	}
	return r.Header.Get("Sec-Fetch-Dest") != "document" || strings.HasPrefix(r.URL.Path, "/api/")
}

// logPanic logs what net/http would tell only the debug level.
func (g *guard) logPanic(r *http.Request) {
	cause := recover()
	if cause == nil {
		return
	}
	if err, ok := cause.(error); !ok || !errors.Is(err, http.ErrAbortHandler) {
		g.opts.Logger.Error("an HTTP handler panicked", "path", r.URL.Path, "cause", cause, "stack", string(debug.Stack()))
	}
	panic(http.ErrAbortHandler)
}

// patientWriter gives each write its own deadline: a long response may take any
// time, but a client that stops reading is dropped.
type patientWriter struct {
	http.ResponseWriter
	control *http.ResponseController
}

func (w patientWriter) Write(p []byte) (int, error) {
	_ = w.control.SetWriteDeadline(time.Now().Add(writeTimeout))
	return w.ResponseWriter.Write(p)
}

// Unwrap serves http.ResponseController.
func (w patientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
