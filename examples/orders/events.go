package main

import (
	"fmt"
	"slices"
	"time"
)

const (
	day     = 24 * time.Hour
	history = 300 * day
)

// An event is one step in the life of an order.
type event struct {
	order  int
	status string
	at     time.Time
}

func (e event) key() string { return fmt.Sprintf("order-%06d", e.order) }

func (e event) value() string {
	return fmt.Sprintf(`{"order":%d,"status":%q,"at":%q}`, e.order, e.status, e.at.UTC().Format(time.RFC3339))
}

// pastEvents returns the lives of a shop's orders in order of time. One order
// in twenty is cancelled, and the last event is more than a week before now.
func pastEvents(orders int, now time.Time) []event {
	opened := now.Add(-history - 14*day)
	var events []event
	for order := range orders {
		life := []string{"placed", "paid", "shipped", "delivered"}
		if order%20 == 0 {
			life = []string{"placed", "cancelled"}
		}
		placed := opened.Add(history / time.Duration(orders) * time.Duration(order))
		for step, status := range life {
			events = append(events, event{order, status, placed.Add(time.Duration(step) * day)})
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return a.at.Compare(b.at) })
	return events
}
