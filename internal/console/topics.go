package console

import (
	"cmp"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/winnow/winnow/internal/admin"
)

const topicsPerPage = 50

type topicsPage struct {
	Topics      []admin.TopicSummary
	Columns     []sortLink
	Pager       pager
	Unreachable []int32
}

// sortLink is the heading of a column that the list can be sorted by.
type sortLink struct {
	Label, Link string
	Numeric     bool
	// Order is the value of aria-sort, or "" if the list is sorted by another column.
	Order string
}

type topicColumn struct {
	name, label string
	numeric     bool
	compare     func(a, b admin.TopicSummary) int
}

func by[T cmp.Ordered](key func(admin.TopicSummary) T) func(a, b admin.TopicSummary) int {
	return func(a, b admin.TopicSummary) int { return cmp.Compare(key(a), key(b)) }
}

var topicColumns = []topicColumn{
	{"name", "Topic", false, by(func(t admin.TopicSummary) string { return t.Name })},
	{"policy", "Policy", false, by(func(t admin.TopicSummary) string { return t.CleanupPolicy })},
	{"partitions", "Partitions", true, by(func(t admin.TopicSummary) int32 { return t.Partitions })},
	{"records", "Records", true, by(func(t admin.TopicSummary) int64 { return t.Records })},
	{"size", "Size", true, by(func(t admin.TopicSummary) int64 { return t.Bytes })},
	{"lifetime", "Longest lifetime", true, by(func(t admin.TopicSummary) int64 {
		return *cmp.Or(t.Lifetimes.RecordMs, new(int64(math.MaxInt64)))
	})},
}

func (c *Console) topics(r *request) (page, error) {
	list, err := c.admin.Topics(r.Context(), r.who, r.form.Value("internal") != "")
	if err != nil {
		return page{}, err
	}
	search := strings.ToLower(r.form.text("q"))
	topics := slices.DeleteFunc(list.Topics, func(t admin.TopicSummary) bool {
		return !strings.Contains(strings.ToLower(t.Name), search)
	})
	data := topicsPage{Columns: sortTopics(topics, r.form.values), Unreachable: list.Unreachable}
	data.Topics, data.Pager = paginate(topics, topicsPerPage, r.form.values)
	return page{Template: "topics", Title: "Topics", Section: "topics", Data: data}, nil
}

// sortTopics sorts by the query's "sort", a column's name with a leading "-"
// for descending order, and returns the headings.
func sortTopics(topics []admin.TopicSummary, query url.Values) []sortLink {
	name, descending := strings.CutPrefix(query.Get("sort"), "-")
	chosen := max(0, slices.IndexFunc(topicColumns, func(c topicColumn) bool { return c.name == name }))
	slices.SortStableFunc(topics, func(a, b admin.TopicSummary) int {
		if descending {
			a, b = b, a
		}
		return topicColumns[chosen].compare(a, b)
	})

	links := make([]sortLink, len(topicColumns))
	for i, column := range topicColumns {
		links[i] = sortLink{Label: column.label, Numeric: column.numeric}
		// People look for the largest number first, and the first name.
		nextDescends := column.numeric
		if i == chosen {
			nextDescends, links[i].Order = !descending, "ascending"
			if descending {
				links[i].Order = "descending"
			}
		}
		next := column.name
		if nextDescends {
			next = "-" + next
		}
		links[i].Link = linkWith(query, "sort", next, "page", "")
	}
	return links
}
