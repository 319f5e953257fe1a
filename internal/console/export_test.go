package console

import (
	"maps"
	"slices"
)

// Routes lists the patterns that the console serves.
func Routes() []string { return slices.Sorted(maps.Keys(new(Console).routes())) }
