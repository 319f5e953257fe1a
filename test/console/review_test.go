//go:build interop

package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/winnow/winnow/test/harness"
)

func TestEditingAReviewedFormAsksForANewReview(t *testing.T) {
	node := harness.Start(t)
	createWithPeople(node, "users")
	b := openBrowser(t, node)

	b.visit("/erasure?topic=users")
	b.fill("keys", "ann")
	b.press("Dry run")
	b.fill("confirm", "users")
	b.fill("keys", "bob\ncy")
	b.fill("reference", "DSR-2")
	b.inspect("edited-dry-run")
	warned := b.holds("#review", []string{"has been edited"})
	b.press("Erase")
	wantReceipts(t, node)
	harness.Check(t, warned)
	b.expect("main", "edited after its dry run", "Nothing matched line 2")
	b.inspect("new-dry-run")
	b.fill("confirm", "users")
	b.press("Erase")
	b.expect("#state", "complete")
	wantReceipts(t, node, "DSR-2")
	wantRecords(t, node, "users", "0:ann=1")

	b.visit("/erasure?topic=users")
	b.fill("keys", "bob")
	b.press("Dry run")
	b.fill("confirm", "users")
	b.press("Erase")
	b.expect("#review", "No key was found")
	b.inspect("nothing-found")

	b.visit("/topics/users/settings")
	b.fill("retention.ms", "1d")
	b.press("Review changes")
	b.fill("retention.ms", "30d")
	b.expect("#review", "has been edited")
	b.press("Save changes")
	b.expect("#review", "7d → 30d")
	b.inspect("new-review")
	wantSetting(t, node, "users", "retention.ms", "604800000")
}

// doubleClick clicks a button, and again once the broker has acted on the first click.
func (b *browser) doubleClick(label string, posts *atomic.Int32) {
	b.t.Helper()
	b.tabTo(label)
	at := evaluate[[]float64](b, `(r => [r.x + r.width / 2, r.y + r.height / 2])(document.activeElement.getBoundingClientRect())`)
	posts.Store(0)
	b.do(chromedp.MouseClickXY(at[0], at[1]))
	harness.Eventually(b.t, func() error {
		if posts.Load() == 0 {
			return fmt.Errorf("%s has sent nothing", label)
		}
		return nil
	})
	_, err := chromedp.RunResponse(b.ctx, chromedp.MouseClickXY(at[0], at[1]))
	harness.Check(b.t, err)
}

func TestADoubleClickActsOnce(t *testing.T) {
	for _, script := range []bool{true, false} {
		t.Run(fmt.Sprint("script=", script), func(t *testing.T) {
			node := harness.Start(t)
			createWithPeople(node, "users")
			// The answer to a form is slow, so that there is a page left to click again.
			var posts atomic.Int32
			proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: node.HTTPAddr}) }}
			proxy.ModifyResponse = func(response *http.Response) error {
				if response.StatusCode == http.StatusSeeOther {
					posts.Add(1)
					time.Sleep(time.Second)
				}
				return nil
			}
			slow := httptest.NewServer(proxy)
			t.Cleanup(slow.Close)
			b := openBrowser(t, node)
			_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: !script})
			harness.Check(t, err)

			b.do(chromedp.Navigate(slow.URL + "/topics/users/write"))
			b.fill("key", "cy")
			b.fill("value", "3")
			b.doubleClick("Write", &posts)
			b.expect("main", "The record was written")
			wantRecords(t, node, "users", "0:ann=1", "1:bob=2", "2:cy=3")
			if !script && posts.Load() != 2 {
				t.Errorf("the browser sent the form %d times", posts.Load())
			}

			b.do(chromedp.Navigate(slow.URL + "/erasure?topic=users"))
			b.fill("keys", "ann")
			b.fill("reference", "DSR-1")
			b.press("Dry run")
			b.fill("confirm", "users")
			b.doubleClick("Erase", &posts)
			wantReceipts(t, node, "DSR-1")
		})
	}
}
