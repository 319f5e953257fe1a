//go:build interop

package console

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/winnow/winnow/test/harness"
)

type browser struct {
	t    *testing.T
	ctx  context.Context
	node *harness.Node
}

// openBrowser fails the test if a page reports a script error or breaks the
// content security policy.
func openBrowser(t *testing.T, node *harness.Node) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.WSURLReadTimeout(harness.Patience))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, stopBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var listening sync.WaitGroup
	t.Cleanup(func() { closeTab(); stopBrowser(); cancel(); listening.Wait() })

	b := &browser{t: t, ctx: ctx, node: node}
	b.do(chromedp.EmulateViewport(1280, 900))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			// A refused form is answered with a 4xx status, which Chromium reports too.
			if err == nil && !strings.Contains(message.Text, "the server responded with a status of 4") {
				t.Errorf("the browser reported: %s", message.Text)
			}
		}
	})
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	harness.Check(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b *browser, format string, args ...any) T {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	harness.Check(b.t, err)
	return result
}

func (b *browser) visit(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.node.URL(path)))
}

// tabTo presses Tab until the focus is on a control whose name or text is label.
func (b *browser) tabTo(label string) {
	b.t.Helper()
	for range 200 {
		if evaluate[bool](b, `[document.activeElement.name, document.activeElement.innerText?.trim()].includes(%q)`, label) {
			return
		}
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.t.Fatalf("the keyboard does not reach %q on:\n%s", label, b.text("main"))
}

// fill replaces an input's text, or picks a list's entry by its first letters.
func (b *browser) fill(name, text string) {
	b.t.Helper()
	b.tabTo(name)
	evaluate[bool](b, `document.activeElement.select?.(), true`)
	b.do(chromedp.KeyEvent(text))
}

func (b *browser) tick(name string) {
	b.t.Helper()
	b.tabTo(name)
	b.do(chromedp.KeyEvent(" "))
}

// press follows a link or submits a form, and waits for the next page.
func (b *browser) press(label string) {
	b.t.Helper()
	b.tabTo(label)
	_, err := chromedp.RunResponse(b.ctx, chromedp.KeyEvent(kb.Enter))
	harness.Check(b.t, err)
}

func (b *browser) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, `document.querySelector(%q)?.innerText ?? ""`, selector)
}

func (b *browser) value(name string) string {
	b.t.Helper()
	return evaluate[string](b, `document.getElementById(%q).value`, name)
}

// expect waits until an element's text contains each of the phrases.
func (b *browser) expect(selector string, phrases ...string) {
	b.t.Helper()
	harness.Eventually(b.t, func() error { return b.holds(selector, phrases) })
}

// revisitUntil is expect for a page that does not refresh itself.
func (b *browser) revisitUntil(path string, phrases ...string) {
	b.t.Helper()
	harness.Eventually(b.t, func() error {
		b.visit(path)
		return b.holds("main", phrases)
	})
}

func (b *browser) holds(selector string, phrases []string) error {
	text := b.text(selector)
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			return fmt.Errorf("%s lacks %q on:\n%s", selector, phrase, b.text("main"))
		}
	}
	return nil
}
