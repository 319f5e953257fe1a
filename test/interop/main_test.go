//go:build interop

package interop

import (
	"flag"
	"log"
	"runtime"
	"strconv"
	"testing"
)

// These tests spend much of their time waiting for downloads, sessions and
// horizons, so by default two more of them run than there are cores.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", strconv.Itoa(runtime.GOMAXPROCS(0)+2)); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
