package controller_test

import (
	"testing"
	"time"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
)

func TestLeadersReturnAtOnceAfterAllSessionsLapse(t *testing.T) {
	for enabled, want := range map[string]string{"true": "leader 3 isr [3 2 1]", "false": "leader 1 isr [3 2 1]"} {
		withCluster(t, 0, func(c *cluster) {
			for _, id := range []int32{1, 2, 3} {
				c.node(id).opts.Static = config.Values{"auto.leader.rebalance.enable": enabled}
			}
			c.start(1, 2, 3)
			c.create(2, 3, 2, 1)
			for _, n := range c.nodes {
				n.link.Cut()
			}
			c.wait(3 * time.Second)
			for _, id := range []int32{1, 2, 3} {
				c.nodes[id].link.Heal()
				c.wait(time.Second)
			}
			c.catchUp(t0)
			c.expect(want)

			// A new order waits for its election, as at any other time.
			c.check(c.nodes[1].Reassign(c.Context(), []controller.Move{{TopicPartition: t0, Replicas: []int32{2, 3, 1}}})[0])
			c.expect(want)
		})
	}
}
