package kafkaapi

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

func (h *Coordinators) listGroups(ctx context.Context, c *caller, req *kmsg.ListGroupsRequest, resp *kmsg.ListGroupsResponse) {
	listings, err := h.Groups.List(ctx)
	if resp.ErrorCode = errcode.Of(err); err != nil {
		return
	}
	passes := func(filter []string, value string) bool {
		return len(filter) == 0 || slices.ContainsFunc(filter, func(wanted string) bool {
			return strings.EqualFold(strings.TrimSpace(wanted), value)
		})
	}
	seesAll := c.allowed(auth.Describe, auth.Cluster())
	for _, g := range listings {
		if passes(req.StatesFilter, g.State) && passes(req.TypesFilter, g.Type) && (seesAll || c.allowed(auth.Describe, auth.Group(g.ID))) {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{
				Group: g.ID, ProtocolType: g.ProtocolType, GroupState: g.State, GroupType: g.Type,
			})
		}
	}
}
