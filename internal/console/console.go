// Package console serves the web pages. It knows the cluster only through
// package admin, so a page can show and do exactly what its user may.
//
// Pages are plain links and forms. The script only refreshes work in progress and
// warns of mistakes early, and everything works without it.
package console

import (
	"context"
	"embed"
	"log/slog"
	"net/http"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/clock"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/httpapi"
)

//go:embed templates static
var files embed.FS

// Options are what the console is built from.
type Options struct {
	Admin  *admin.Service
	Clock  *clock.Clock
	Logger *slog.Logger
}

// Console is an http.Handler. It expects to sit behind httpapi's guards, which
// log the user in, bound the body and refuse cross-site requests.
type Console struct {
	admin   *admin.Service
	clock   *clock.Clock
	log     *slog.Logger
	history *history
	mux     *http.ServeMux

	submissions submissions
}

// New returns a console, which starts to record the topics' sizes.
func New(opts Options) *Console {
	c := &Console{admin: opts.Admin, clock: opts.Clock, log: opts.Logger, mux: http.NewServeMux()}
	c.submissions.outcomes = map[string]func() (page, error){}
	c.history = startHistory(opts.Clock, func(ctx context.Context) (admin.TopicList, error) {
		return opts.Admin.Topics(ctx, admin.System, true)
	})
	for pattern, handle := range c.routes() {
		c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { c.serve(w, r, handle) })
	}
	c.mux.Handle("GET /static/{file}", http.FileServerFS(files))
	return c
}

// Close stops the recording.
func (c *Console) Close() { c.history.close() }

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.mux.ServeHTTP(w, r) }

// A key or value travels only in the body of a POST, never in a URL, where
// browsers and proxies would keep it.
func (c *Console) routes() map[string]handler {
	return map[string]handler{
		"GET /{$}":                             c.overview,
		"GET /topics":                          c.topics,
		"GET /new-topic":                       c.newTopic,
		"POST /new-topic":                      c.createTopic,
		"GET /topics/{topic}":                  c.topic,
		"POST /topics/{topic}/compactions":     c.compact,
		"GET /topics/{topic}/compactions/{id}": c.compaction,
		"GET /topics/{topic}/records":          c.records,
		"GET /topics/{topic}/key":              c.keyForm,
		"POST /topics/{topic}/key":             c.lookUpKey,
		"GET /topics/{topic}/write":            c.writeForm,
		"POST /topics/{topic}/write":           c.writeRecord,
		"GET /topics/{topic}/settings":         c.settings,
		"POST /topics/{topic}/settings":        c.changeSettings,
		"GET /topics/{topic}/manage":           c.manage,
		"POST /topics/{topic}/partitions":      c.growTopic,
		"POST /topics/{topic}/purge":           c.purgeTopic,
		"POST /topics/{topic}/delete":          c.deleteTopic,
		"GET /settings":                        c.settings,
		"POST /settings":                       c.changeSettings,
		"GET /groups":                          c.groups,
		"GET /group":                           c.group,
		"GET /erasure":                         c.erasure,
		"POST /erasure":                        c.erase,
		"GET /receipts/{id}":                   c.receipt,
		"GET /audit":                           c.auditForm,
		"POST /audit":                          c.audit,
		"/":                                    notFound,
	}
}

// handler answers with a page, a redirect or a download. Its error becomes an error page.
type handler func(*request) (page, error)

// request is an HTTP request along with who sent it and what they typed.
type request struct {
	*http.Request
	who  auth.Identity
	form *form
	// topic is the one in the path, or "".
	topic string
}

func (c *Console) serve(w http.ResponseWriter, r *http.Request, handle handler) {
	req := &request{Request: r, who: httpapi.Identity(r), topic: r.PathValue("topic")}
	var p page
	var err error
	if req.form, err = readForm(r); err == nil {
		p, err = handle(req)
	}
	switch {
	case err != nil:
		status := httpapi.Status(err)
		c.render(w, req, status, page{Template: "error", Title: http.StatusText(status), Data: err.Error()})
	case p.redirect != "":
		http.Redirect(w, r, p.redirect, http.StatusSeeOther)
	case p.download != nil:
		p.download.send(w)
	default:
		c.render(w, req, req.form.status, p)
	}
}

func notFound(*request) (page, error) {
	return page{}, errcode.New(kerr.ResourceNotFound, "there is no page at this address")
}
