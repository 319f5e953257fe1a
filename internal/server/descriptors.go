package server

import (
	"context"
	"fmt"
	"math"
	"syscall"

	"github.com/winnow/winnow/internal/config"
)

// descriptors shares out the process's limit of open files, so that no part can
// starve another. An eighth of it, up to 1,024, is left to the listeners, etcd
// and the calls to other brokers.
type descriptors struct {
	limit int
	// segments may stay open while idle, and as many again while they are sent.
	segments int
	// files covers those, and whatever else is open in the data folders.
	files            int
	httpConnections  int
	kafkaConnections int
}

func shareDescriptors(limit int) descriptors {
	eighth := min(max(limit/8, 2), 1024)
	d := descriptors{limit: limit, segments: eighth, files: 3 * eighth, httpConnections: eighth / 2}
	d.kafkaConnections = max(limit-d.files-d.httpConnections-eighth, 1)
	return d
}

// readFileLimit reads the soft limit, which Go has raised to about the hard one.
func (s *Server) readFileLimit(context.Context) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("reading the limit of open files: %w", err)
	}
	s.descriptors = shareDescriptors(int(min(limit.Cur, math.MaxInt32)))
	return nil
}

func (s *Server) warnOfFileLimit() {
	if d := s.descriptors; d.kafkaConnections < config.MaxConnections.In(s.static) {
		s.opts.Logger.Warn("the limit of open files leaves room for fewer connections than "+config.MaxConnections.Name+
			"; raise it with ulimit -n or LimitNOFILE", "open_files", d.limit, "connections", d.kafkaConnections)
	}
}
