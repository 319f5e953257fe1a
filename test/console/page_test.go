package console

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"
	"golang.org/x/sync/errgroup"

	"github.com/winnow/winnow/test/harness"
)

// page is a console page as a browser with no script holds it.
type page struct {
	t      *testing.T
	url    *url.URL
	status int
	root   *html.Node
}

func open(t *testing.T, node *harness.Node, path string) *page {
	t.Helper()
	p, err := load(t, http.MethodGet, node.URL(path), nil)
	harness.Check(t, err)
	return p
}

func load(t *testing.T, method, address string, form url.Values) (*page, error) {
	request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	client := http.Client{Timeout: harness.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	root, err := html.Parse(response.Body)
	return &page{t: t, url: response.Request.URL, status: response.StatusCode, root: root}, err
}

func attribute(node *html.Node, name string) (string, bool) {
	at := slices.IndexFunc(node.Attr, func(a html.Attribute) bool { return a.Key == name })
	if at < 0 {
		return "", false
	}
	return node.Attr[at].Val, true
}

func has(node *html.Node, name, value string) bool {
	got, ok := attribute(node, name)
	return ok && got == value
}

func textOf(node *html.Node) string {
	var text strings.Builder
	for child := range node.Descendants() {
		if child.Type == html.TextNode {
			text.WriteString(child.Data)
		}
	}
	return text.String()
}

func (p *page) text() string { return strings.Join(strings.Fields(textOf(p.root)), " ") }

func (p *page) find(what string, matches func(*html.Node) bool) *html.Node {
	p.t.Helper()
	for node := range p.root.Descendants() {
		if node.Type == html.ElementNode && matches(node) {
			return node
		}
	}
	p.t.Fatalf("there is no %s on: %s", what, p.text())
	return nil
}

// fill types into the visible field of a name, or ticks it.
func (p *page) fill(name, text string) *page {
	p.t.Helper()
	field := p.find("field "+name, func(n *html.Node) bool { return has(n, "name", name) && !has(n, "type", "hidden") })
	field.Attr = slices.Insert(field.Attr, 0, html.Attribute{Key: "typed", Val: text})
	return p
}

// valueOf returns what a control sends, if it sends anything.
func valueOf(control *html.Node) (string, bool) {
	if typed, ok := attribute(control, "typed"); ok {
		return typed, true
	}
	switch {
	case control.Data == "textarea":
		return textOf(control), true
	case control.Data == "select":
		var options []*html.Node
		for option := range control.Descendants() {
			if has(option, "selected", "") {
				return attribute(option, "value")
			}
			if option.Data == "option" {
				options = append(options, option)
			}
		}
		return attribute(options[0], "value")
	case has(control, "type", "checkbox"):
		return "on", has(control, "checked", "")
	}
	value, _ := attribute(control, "value")
	return value, true
}

// submission returns what pressing a button would send, and where to.
func (p *page) submission(label string) (string, url.Values) {
	p.t.Helper()
	button := p.find("button "+label, func(n *html.Node) bool { return n.Data == "button" && textOf(n) == label })
	form := button
	for form.Data != "form" {
		form = form.Parent
	}
	values := url.Values{}
	for control := range form.Descendants() {
		name, named := attribute(control, "name")
		if !named || control.Data == "button" && control != button {
			continue
		}
		if value, sent := valueOf(control); sent {
			values.Add(name, value)
		}
	}
	action, _ := attribute(form, "action")
	target, err := p.url.Parse(action)
	harness.Check(p.t, err)
	return target.String(), values
}

func (p *page) press(label string) *page {
	p.t.Helper()
	address, form := p.submission(label)
	next, err := load(p.t, http.MethodPost, address, form)
	harness.Check(p.t, err)
	return next
}

// pressThrice sends a form twice at once and then again. All must lead to the same page.
func (p *page) pressThrice(label string) *page {
	p.t.Helper()
	address, form := p.submission(label)
	var pages [2]*page
	var clicks errgroup.Group
	for i := range pages {
		clicks.Go(func() (err error) {
			pages[i], err = load(p.t, http.MethodPost, address, form)
			return err
		})
	}
	harness.Check(p.t, clicks.Wait())
	last := p.press(label)
	for _, other := range pages {
		if other.status != http.StatusOK || *other.url != *last.url {
			p.t.Fatalf("%s led to %s, and to %s with status %d: %s", label, last.url, other.url, other.status, other.text())
		}
	}
	return last
}

func (p *page) expect(phrases ...string) *page {
	p.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(p.text(), phrase) {
			p.t.Fatalf("%s lacks %q: %s", p.url, phrase, p.text())
		}
	}
	return p
}

// await loads the page again until it has a phrase.
func (p *page) await(phrase string) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		fresh, err := load(p.t, http.MethodGet, p.url.String(), nil)
		if err == nil && !strings.Contains(fresh.text(), phrase) {
			return fmt.Errorf("%s lacks %q: %s", p.url, phrase, fresh.text())
		}
		return err
	})
}
