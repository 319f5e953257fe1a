package console

import (
	"maps"
	"net/url"
	"strconv"
)

// pager is what the "pager" template draws. First and Last count from 1.
type pager struct {
	First, Last, Total int
	// Previous and Next are links, or "" at the ends.
	Previous, Next string
}

// paginate returns the page of items that the query's "page" asks for, or the
// nearest that exists.
func paginate[T any](items []T, size int, query url.Values) ([]T, pager) {
	pages := max(1, (len(items)+size-1)/size)
	number, _ := strconv.Atoi(query.Get("page"))
	number = min(max(number, 1), pages)
	from, to := (number-1)*size, min(number*size, len(items))
	p := pager{First: from + 1, Last: to, Total: len(items)}
	if number > 1 {
		p.Previous = linkWith(query, "page", strconv.Itoa(number-1))
	}
	if number < pages {
		p.Next = linkWith(query, "page", strconv.Itoa(number+1))
	}
	return items[from:to], p
}

// linkWith returns a link to the same page with some parameters, given as
// pairs, changed. An empty value removes its parameter.
func linkWith(query url.Values, pairs ...string) string {
	changed := maps.Clone(query)
	changed.Del("done")
	for i := 0; i < len(pairs); i += 2 {
		if changed.Set(pairs[i], pairs[i+1]); pairs[i+1] == "" {
			changed.Del(pairs[i])
		}
	}
	return "?" + changed.Encode()
}
