package cluster

import (
	"flag"
	"log"
	"testing"
)

// These tests mostly wait for sessions and deadlines, so more of them run at
// once than a small machine has cores. -parallel still overrides that.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
