package etcdstore

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/winnow/winnow/internal/meta"
)

// ErrNoSpace is meta.ErrNoSpace, with etcd's cause and the remedy.
var ErrNoSpace = fmt.Errorf("%w: etcd has raised the alarm NOSPACE. Voters make room by themselves; "+
	"on an outside etcd, run etcdctl compact, etcdctl defrag --cluster and etcdctl alarm disarm", meta.ErrNoSpace)

// OutOfSpace asks one member whether the alarm NOSPACE is raised. It asks for
// the member's status, because listing the alarms would write to etcd's log.
func (s *Store) OutOfSpace(ctx context.Context) (bool, error) {
	maintenance := s.client.Maintenance
	if conn := s.client.ActiveConnection(); conn != nil {
		// The client's own would open a connection for each call.
		maintenance = clientv3.NewMaintenanceFromMaintenanceClient(etcdserverpb.NewMaintenanceClient(conn), s.client)
	}
	status, err := maintenance.Status(ctx, "")
	if err != nil {
		return false, translate(err)
	}
	return slices.ContainsFunc(status.Errors, func(text string) bool {
		return strings.Contains(text, etcdserverpb.AlarmType_NOSPACE.String())
	}), nil
}
