package erase

import (
	"cmp"
	"slices"
)

// Query selects receipts. Fields that are empty select all.
type Query struct {
	ID        string `json:"id"`
	Topic     string `json:"topic"`
	Reference string `json:"reference"`
	State     string `json:"state"`
	// Before is the id of a receipt: only older ones are selected.
	Before string `json:"before"`
	Limit  int    `json:"limit"`
}

// maxPartitionsPerPage keeps a page of large receipts within one call between brokers.
const maxPartitionsPerPage = 50_000

// receipts returns a page, newest first. Only an empty page means the end.
func (m *machine) receipts(q Query) (page []Receipt) {
	if q.ID != "" {
		if o := m.orders[q.ID]; o != nil {
			page = append(page, o.snapshot())
		}
		return page
	}
	newestFirst := func(a, b *order) int { return cmp.Or(b.RequestedAt.Compare(a.RequestedAt), cmp.Compare(b.ID, a.ID)) }
	var selected []*order
	for _, o := range m.orders {
		if (q.Topic == "" || slices.Contains(o.Topics, q.Topic)) && (q.Reference == "" || o.Reference == q.Reference) &&
			(q.State == "" || o.reportedState() == q.State) && (q.Before == "" || m.orders[q.Before] != nil && newestFirst(m.orders[q.Before], o) < 0) {
			selected = append(selected, o)
		}
	}
	slices.SortFunc(selected, newestFirst)
	partitions := 0
	for _, o := range selected {
		if partitions += len(o.Partitions); partitions > maxPartitionsPerPage || q.Limit > 0 && len(page) == q.Limit {
			break
		}
		page = append(page, o.snapshot())
	}
	return page
}
