package kafkaapi

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

func (h *Coordinators) deleteGroups(ctx context.Context, c *caller, req *kmsg.DeleteGroupsRequest, resp *kmsg.DeleteGroupsResponse) {
	for _, id := range distinctIDs(req.Groups) {
		err := c.check(auth.Delete, auth.Group(id))
		if err == nil {
			err = h.Groups.Delete(ctx, id)
			auditlog.Record(ctx, err, "deleted a group", "group", id)
		}
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{
			Group: id, ErrorCode: errcode.Of(err), ErrorMessage: errcode.Message(err),
		})
	}
}
