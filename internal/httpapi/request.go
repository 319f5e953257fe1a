package httpapi

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/scan"
)

// request is what a handler gets.
type request struct {
	*http.Request
	ctx      context.Context
	who      auth.Identity
	response http.ResponseWriter
}

func (a *api) serve(route route) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := route.handle(&request{Request: r, ctx: r.Context(), who: Identity(r), response: w})
		switch {
		case err != nil:
			if Status(err) == http.StatusInternalServerError {
				a.Logger.Error("an HTTP request failed", "route", r.Pattern, "error", err)
			}
			writeError(w, err)
		case body != nil:
			writeJSON(w, route.status, body)
		case route.status == http.StatusNoContent:
			w.WriteHeader(route.status)
		}
	})
}

func (r *request) topic() string { return r.PathValue("topic") }

// decode reads the body as one JSON object. It refuses unknown fields, because
// a misspelt one would otherwise change what a request does without notice.
func (r *request) decode(into any) error {
	const byteOrderMark = "\ufeff"
	body := bufio.NewReader(r.Body)
	// The body keeps its error for the next read.
	if start, _ := body.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = body.Discard(len(start))
	}
	err := scan.DecodeJSON(body, into)
	if _, refused := errors.AsType[*refusal](err); refused || Status(err) == http.StatusRequestEntityTooLarge {
		return err
	}
	if err != nil {
		return refuse(http.StatusBadRequest, "the request's body: %s", err)
	}
	return nil
}

// parameters reads a query. The first mistake is kept in err.
type parameters struct {
	values url.Values
	err    error
}

// parameters refuses all but the known names.
func (r *request) parameters(known ...string) *parameters {
	values, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		err = refuse(http.StatusBadRequest, "the query is malformed")
	}
	for name := range values {
		if !slices.Contains(known, name) {
			err = refuse(http.StatusBadRequest, "there is no parameter %.40q here", name)
		}
	}
	return &parameters{values, err}
}

func (p *parameters) number(name string, bits int) int64 {
	if !p.values.Has(name) || p.err != nil {
		return 0
	}
	n, err := strconv.ParseInt(p.values.Get(name), 10, bits)
	if err != nil {
		p.err = refuse(http.StatusBadRequest, "%s must be a whole number of at most %d bits", name, bits)
	}
	return n
}

func (p *parameters) flag(name string) bool {
	if p.values.Get(name) == "" || p.err != nil {
		return p.values.Has(name)
	}
	set, err := strconv.ParseBool(p.values.Get(name))
	if err != nil {
		p.err = refuse(http.StatusBadRequest, "%s must be true or false", name)
	}
	return set
}
