package console

import (
	"bytes"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/winnow/winnow/internal/auth"
)

// page is what a handler wants shown.
type page struct {
	// Template names a file in templates/, without ".html".
	Template string
	Title    string
	// Section is the entry of the main menu that the page belongs to.
	Section string
	// Topic and Tab place the page among a topic's tabs.
	Topic, Tab string
	// Live pages are fetched again until they are no longer live.
	Live bool
	Data any

	redirect string
	download *download
}

// download is a page that the browser saves rather than shows.
type download struct {
	name  string
	write func(io.Writer) error
}

func (d *download) send(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="`+d.name+`"`)
	_ = d.write(w) // fails only when the browser has gone
}

func redirect(to string) (page, error) { return page{redirect: to}, nil }

// tab returns one of the pages of the request's topic.
func (r *request) tab(name, templateName string, data any) page {
	return page{Template: templateName, Title: r.topic, Section: "topics", Topic: r.topic, Tab: name, Data: data}
}

func topicPath(topic string) string { return "/topics/" + url.PathEscape(topic) }

// notices are shown after a redirect that carries ?done=name. The words are
// fixed here so that a link cannot put its own on the page.
var notices = map[string]string{
	"created": "The topic was created.",
	"deleted": "The topic was deleted.",
	"grown":   "The partitions were added.",
	"purged":  "The topic was emptied.",
	"saved":   "The settings were saved, and apply now.",
	"written": "The record was written.",
}

// view is what templates see.
type view struct {
	page
	Form   *form
	Now    time.Time
	User   string
	Notice string
}

// templates are parsed on first use, which keeps them out of start-up.
var templates = sync.OnceValue(func() map[string]*template.Template {
	layout := template.Must(template.New("layout.html").Funcs(functions).ParseFS(files, "templates/shared/*.html"))
	names, _ := fs.Glob(files, "templates/*.html")
	parsed := make(map[string]*template.Template, len(names))
	for _, name := range names {
		parsed[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(layout.Clone()).ParseFS(files, name))
	}
	return parsed
})

func (c *Console) render(w http.ResponseWriter, r *request, status int, p page) {
	v := view{page: p, Form: r.form, Now: c.clock.Now(), Notice: notices[r.URL.Query().Get("done")]}
	if r.who.Principal != auth.Anonymous {
		v.User = r.who.Principal
	}
	var html bytes.Buffer
	if err := templates()[p.Template].Execute(&html, v); err != nil {
		c.log.Error("cannot render a console page", "page", p.Template, "error", err)
		http.Error(w, "The page could not be drawn; the broker's log has the cause.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // fails only when the browser has gone
}
