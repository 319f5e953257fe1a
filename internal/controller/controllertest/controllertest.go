// Package controllertest gives tests of other packages a real controller.
package controllertest

import (
	"testing"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/memstore"
)

// Start returns the controller of node 1, alone in its cluster, with the
// metadata in memory. It is closed when the test ends.
func Start(t testing.TB, static config.Values) *controller.Controller {
	t.Helper()
	store := memstore.Restore(meta.Update{}, meta.ClusterLimits, func(meta.Update) error { return nil })
	c, err := controller.Open(t.Context(), controller.Options{
		Store:       store,
		NodeID:      1,
		Listeners:   []meta.Listener{{Name: "PLAINTEXT", Host: "127.0.0.1", Port: 1, Protocol: "PLAINTEXT"}},
		DirectoryID: "test",
		Static:      static,
		SingleNode:  true,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	if err := c.Join(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	return c
}
