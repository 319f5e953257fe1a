package meta

import (
	"log/slog"
	"time"
)

// A Wait is logged after firstReport, and then every nextReport.
const (
	firstReport = 2 * time.Second
	nextReport  = 30 * time.Second
)

// Wait tells the log what a retry loop is waiting for, so that a node never
// hangs on its store in silence. It is for one goroutine.
type Wait struct {
	log     *slog.Logger
	message string
	report  time.Time
}

// NewWait begins a wait.
func NewWait(log *slog.Logger, message string) *Wait {
	return &Wait{log: log, message: message, report: time.Now().Add(firstReport)}
}

// Failed notes an attempt that failed.
func (w *Wait) Failed(cause error) {
	if time.Now().After(w.report) {
		w.log.Warn(w.message, "cause", cause)
		w.report = time.Now().Add(nextReport)
	}
}
