package quorum

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
)

const (
	// quotaBytes is etcd's default: the size of a member's database at which it
	// raises the alarm NOSPACE.
	quotaBytes = 2 << 30

	maintenanceInterval = 500 * time.Millisecond
	// The interval doubles, up to maxMaintenanceInterval, while attempts do not
	// help: the member applies nothing while it defragments.
	maxMaintenanceInterval = 5 * time.Minute
)

// maintain keeps a member's database within its quota, until ctx ends. etcd
// drops old history by itself, but never shrinks the file or lifts an alarm.
func maintain(ctx context.Context, server *etcdserver.EtcdServer, log *slog.Logger) {
	for wait := maintenanceInterval; ; {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return
		}
		if !needsRoom(server) {
			wait = maintenanceInterval
			continue
		}
		before := server.Backend().Size()
		err := makeRoom(ctx, server)
		if err == nil {
			log.Info("defragmented this voter's metadata", "bytes_before", before, "bytes_after", server.Backend().Size())
		} else if ctx.Err() == nil {
			log.Error("cannot make room in this voter's metadata", "cause", err)
		}
		wait = min(2*wait, maxMaintenanceInterval)
	}
}

func needsRoom(server *etcdserver.EtcdServer) bool {
	used := server.Backend().SizeInUse()
	unused := server.Backend().Size() - used
	mostlyUnused := unused > max(used, server.Cfg.QuotaBackendBytes/32)
	return mostlyUnused || nearQuota(server) || len(spaceAlarms(server)) > 0
}

func nearQuota(server *etcdserver.EtcdServer) bool {
	return server.Backend().Size() > server.Cfg.QuotaBackendBytes/4*3
}

func spaceAlarms(server *etcdserver.EtcdServer) []*etcdserverpb.AlarmMember {
	return slices.DeleteFunc(server.Alarms(), func(alarm *etcdserverpb.AlarmMember) bool {
		return alarm.Alarm != etcdserverpb.AlarmType_NOSPACE
	})
}

// makeRoom drops all history, shrinks the file and lifts the alarms. It lifts
// those of other members too, since they may be down. One that is still full
// raises its own again.
func makeRoom(ctx context.Context, server *etcdserver.EtcdServer) error {
	compaction := &etcdserverpb.CompactionRequest{Revision: server.KV().Rev(), Physical: true}
	if _, err := server.Compact(ctx, compaction); err != nil && !errors.Is(err, mvcc.ErrCompacted) {
		return fmt.Errorf("compacting: %w", err)
	}
	if err := server.Defragment(); err != nil {
		return fmt.Errorf("defragmenting: %w", err)
	}
	if size, quota := server.Backend().Size(), server.Cfg.QuotaBackendBytes; size > quota/10*9 {
		return fmt.Errorf("without history it still takes %d of its %d MiB: "+
			"delete the keys of any other program that uses this etcd", size>>20, quota>>20)
	}
	for _, alarm := range spaceAlarms(server) {
		disarm := &etcdserverpb.AlarmRequest{
			Action: etcdserverpb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm,
		}
		if _, err := server.Alarm(ctx, disarm); err != nil {
			return fmt.Errorf("disarming the alarm: %w", err)
		}
	}
	return nil
}
