package release

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/winnow/winnow/test/harness"
)

var (
	linkPattern    = regexp.MustCompile(`\]\(([^):]+)\)`)
	headingPattern = regexp.MustCompile(`(?m)^#+ (.*)`)
	notInAnchor    = regexp.MustCompile(`[^\w -]`)
)

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	root := harness.Root(t)
	pages, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	harness.Check(t, err)
	for _, page := range pages {
		if link := "(docs/" + filepath.Base(page); !strings.Contains(readme(t, root), link) {
			t.Errorf("the README does not lead to %s", page)
		}
	}
	for _, page := range append(pages, filepath.Join(root, "README.md"), filepath.Join(root, "CHANGELOG.md")) {
		text, err := os.ReadFile(page)
		harness.Check(t, err)
		for _, link := range linkPattern.FindAllStringSubmatch(string(text), -1) {
			if !leadsSomewhere(page, link[1]) {
				t.Errorf("%s links to %s, which does not exist", page, link[1])
			}
		}
	}
}

func leadsSomewhere(page, link string) bool {
	path, anchor, _ := strings.Cut(link, "#")
	if path != "" {
		page = filepath.Join(filepath.Dir(page), path)
	}
	if _, err := os.Stat(page); err != nil || anchor == "" {
		return err == nil
	}
	text, err := os.ReadFile(page)
	return err == nil && slices.ContainsFunc(headingPattern.FindAllStringSubmatch(string(text), -1), func(heading []string) bool {
		return anchor == strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
	})
}
