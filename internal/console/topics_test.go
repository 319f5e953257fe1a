package console

import (
	"net/url"
	"slices"
	"testing"

	"github.com/winnow/winnow/internal/admin"
)

func TestSortByLifetimePutsNoLimitLongest(t *testing.T) {
	topics := []admin.TopicSummary{
		{Name: "a day", Lifetimes: admin.Lifetimes{RecordMs: new(int64(86_400_000))}},
		{Name: "for ever"},
		{Name: "no time", Lifetimes: admin.Lifetimes{RecordMs: new(int64(0))}},
	}
	links := sortTopics(topics, url.Values{"sort": {"-lifetime"}, "page": {"3"}, "q": {"a&b"}})
	if got := []string{topics[0].Name, topics[1].Name, topics[2].Name}; !slices.Equal(got, []string{"for ever", "a day", "no time"}) {
		t.Errorf("the order is %v", got)
	}
	if last := links[len(links)-1]; last.Order != "descending" || last.Link != "?q=a%26b&sort=lifetime" {
		t.Errorf("the heading is %+v", last)
	}
}

func TestPagesOutOfRangeShowTheNearest(t *testing.T) {
	items := []int{1, 2, 3, 4, 5}
	for asked, want := range map[string][]int{"": {1, 2}, "-4": {1, 2}, "x": {1, 2}, "2": {3, 4}, "99999999999999999999": {5}} {
		got, p := paginate(items, 2, url.Values{"page": {asked}})
		if !slices.Equal(got, want) || (p.Previous == "") != (want[0] == 1) || (p.Next == "") != (want[0] == 5) {
			t.Errorf("page %q is %v, %+v", asked, got, p)
		}
	}
}
