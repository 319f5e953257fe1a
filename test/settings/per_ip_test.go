package settings

import (
	"testing"

	"github.com/winnow/winnow/test/harness"
)

func TestAnOverrideLetsAnAddressIn(t *testing.T) {
	t.Parallel()
	for _, host := range []string{"127.0.0.1", "localhost"} {
		node := harness.Start(t, "max.connections.per.ip=0", "max.connections.per.ip.overrides=::1:5,"+host+":100")
		node.CreateTopic("orders", 1, 1)
	}
}
