//go:build interop && interopfull

package interop

import "testing"

func TestFranzGoOwnSuitesPassAtTheirFullSize(t *testing.T) {
	runFranzSuites(t)
}
