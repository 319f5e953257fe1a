package quorum

import (
	"context"
	"log/slog"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// etcdLog passes etcd's log on to the broker's. etcd warns many times a second
// of a peer that is merely down, so only the faults that end the process are
// shown by default. Of the fields only the error is kept: others can quote a
// request, and so a secret.
type etcdLog struct{ log *slog.Logger }

func newEtcdLogger(log *slog.Logger) *zap.Logger { return zap.New(etcdLog{log}) }

func (l etcdLog) Enabled(level zapcore.Level) bool {
	return level >= zapcore.DPanicLevel || level >= zapcore.WarnLevel && l.log.Enabled(context.Background(), slog.LevelDebug)
}

func (l etcdLog) With([]zapcore.Field) zapcore.Core { return l }

func (l etcdLog) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if l.Enabled(entry.Level) {
		return checked.AddCore(entry, l)
	}
	return checked
}

func (l etcdLog) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	level := slog.LevelDebug
	if entry.Level >= zapcore.DPanicLevel {
		level = slog.LevelError
	}
	var attrs []any
	for _, field := range fields {
		if field.Type == zapcore.ErrorType {
			attrs = append(attrs, "cause", field.Interface)
		}
	}
	l.log.Log(context.Background(), level, "etcd: "+entry.Message, attrs...)
	return nil
}

func (l etcdLog) Sync() error { return nil }
