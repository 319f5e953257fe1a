//go:build interop

package console

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/winnow/winnow/test/harness"
)

var screenshots = flag.String("screenshots", "", "a folder to save a picture of every page in")

func TestEveryPageFitsAndIsLabelled(t *testing.T) {
	node := harness.Start(t)
	b := openBrowser(t, node)
	inspectAll := func(prefix string, paths ...string) {
		for _, path := range paths {
			b.visit(path)
			b.inspect(prefix + strings.NewReplacer("/", "-", "?id=", "-").Replace(path))
		}
	}
	inspectAll("empty", "/", "/topics", "/groups", "/erasure", "/audit", "/new-topic", "/topics/missing")
	node.CreateTopic("new", 1, 1)
	inspectAll("empty", "/topics/new", "/topics/new/records", "/topics/new/key", "/topics/new/write", "/topics/new/manage")

	populate(t, node, func() { b.visit("/topics/user-profiles") })
	inspectAll("full", "/", "/topics", "/topics/user-profiles", "/topics/clicks", "/topics/odd/records",
		"/groups", "/group?id=analytics", "/settings")

	b.visit("/audit")
	b.fill("deadline", "3d")
	b.press("Run the audit")
	b.expect("main", "winnow")
	b.inspect("full-audit")

	b.visit("/topics/user-profiles/key")
	b.fill("key", "user-7")
	b.press("Look up")
	b.inspect("full-key")

	b.visit("/topics/clicks/settings")
	b.fill("retention.ms", "1h")
	b.press("Review changes")
	b.inspect("full-review")

	b.visit("/topics/user-profiles")
	b.press("Compact now")
	b.expect("#live", "Compacted")
	b.inspect("full-compaction")

	b.visit("/erasure?topic=user-profiles")
	b.fill("keys", "user-7")
	b.fill("reference", "DSR-1042")
	b.press("Dry run")
	b.inspect("full-dry-run")
	b.fill("confirm", "user-profiles")
	b.press("Erase")
	b.expect("#state", "complete")
	b.inspect("full-receipt")
	inspectAll("full", "/erasure")
}

// inspect checks the present page on a wide screen and on a phone.
func (b *browser) inspect(name string) {
	b.t.Helper()
	if b.text("h1") == "" {
		b.t.Errorf("%s has no heading: %s", name, b.text("body"))
	}
	unlabelled := evaluate[[]string](b, `[...document.querySelectorAll("input:not([type=hidden]), select, textarea, progress")]
		.filter(e => !e.labels.length && !e.ariaLabel).map(e => e.outerHTML)`)
	if len(unlabelled) > 0 {
		b.t.Errorf("%s has controls with no label: %v", name, unlabelled)
	}
	for _, width := range []int64{360, 1280} {
		b.do(chromedp.EmulateViewport(width, 800))
		if over := evaluate[int](b, `document.documentElement.scrollWidth - document.documentElement.clientWidth`); over > 0 {
			b.t.Errorf("%s is %d pixels too wide for %d", name, over, width)
		}
		if *screenshots != "" {
			b.photograph(fmt.Sprintf("%s-%d", name, width))
		}
	}
}

func (b *browser) photograph(name string) {
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		harness.Check(b.t, err)
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		harness.Check(b.t, err)
		harness.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o600))
	}
}

// populate makes a compacted topic with clean, dirty and active segments, a
// topic that is being trimmed, awkward records, and groups that lag.
func populate(t *testing.T, node *harness.Node, sample func()) {
	random := rand.New(rand.NewPCG(1, 2))
	node.CreateTopic("user-profiles", 3, 1, "cleanup.policy=compact", "internal.segment.bytes=20000",
		"min.cleanable.dirty.ratio=0.99", "max.compaction.lag.ms=21600000")
	node.CreateTopic("clicks", 2, 1, "internal.segment.bytes=20000")
	for round := range 24 {
		var profiles, clicks []*kgo.Record
		for range 300 {
			user := random.Int32N(2000)
			profile := harness.Record(fmt.Sprint("user-", user), fmt.Sprintf(`{"plan":"team","seats":%d}`, round))
			if profile.Partition = user % 3; random.IntN(40) == 0 {
				profile.Value = nil
			}
			profiles = append(profiles, profile)
			clicks = append(clicks, &kgo.Record{
				Partition: user % 2, Value: []byte(`{"page":"/pricing"}`), Timestamp: time.Now().Add(time.Duration(round-24) * 6 * time.Hour),
			})
		}
		node.Produce("user-profiles", append(profiles, &kgo.Record{Partition: 1, Key: []byte("user-7"), Value: fmt.Append(nil, round)})...)
		node.Produce("clicks", clicks...)
		if round == 11 {
			node.CLI("compact", "user-profiles").Output()
		}
		sample()
	}
	node.CreateTopic("odd", 1, 1)
	node.CreateTopic(strings.Repeat("a-very-long-name.", 14), 1, 1)
	node.Produce("odd", harness.Record("text", `{"name":"Zoë"}`), harness.Record("\x00\xff", "\x89PNG\r\n"), harness.Tombstone("gone"),
		harness.Record(strings.Repeat("k", 500), strings.Repeat("huge ", 20_000)), harness.Record("empty", ""),
		&kgo.Record{Value: []byte("null"), Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("7f3a")}}})

	for group, offset := range map[string]int64{"analytics": 900, "search-indexer": 2100} {
		var offsets kadm.Offsets
		for partition := range int32(3) {
			offsets.AddOffset("user-profiles", partition, offset+60*int64(partition), -1)
			offsets.AddOffset("clicks", partition%2, offset, -1)
		}
		harness.Check(t, node.Admin().CommitAllOffsets(t.Context(), group, offsets))
	}
}
