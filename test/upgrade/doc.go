// Package upgrade runs the released Winnow beside this one. It builds that from
// the repository's history, so it needs a clone that has the release's commit.
package upgrade
