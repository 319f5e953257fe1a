package server

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/boltstore"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
)

const handOverTimeout = 5 * time.Second

// ClusterOptions say how to reach a cluster's metadata.
type ClusterOptions struct{}

type metadata struct {
	store      *storage.Store
	controller *controller.Controller
}

// openMetadata locks the data folders and loads the metadata that belongs with them.
func (s *Server) openMetadata(ctx context.Context) (err error) {
	dirs := config.LogDirs.In(s.static)
	s.store, err = storage.Open(storage.Options{Dirs: dirs, NodeID: s.nodeID(), FS: vfs.OS, Clock: s.opts.Clock, Logger: s.opts.Logger})
	if err != nil {
		return err
	}
	cleanEpoch, _ := s.store.CleanStop()
	s.onStop(func() error {
		if s.controller != nil && s.controller.Epoch() > 0 {
			cleanEpoch = s.controller.Epoch()
		}
		return s.store.Close(cleanEpoch)
	})

	metaStore, err := boltstore.Open(filepath.Join(dirs[0], "metadata.db"))
	if err != nil {
		return err
	}
	s.onStop(metaStore.Close)

	s.controller, err = controller.Open(ctx, controller.Options{
		Store: metaStore, SingleNode: true, Static: s.opts.Static, Logger: s.opts.Logger,
		NodeID: s.nodeID(), Listeners: s.advertised(), Rack: config.Rack.In(s.static), HTTPAddress: s.HTTPURL(),
		ClusterID: s.store.ClusterID(), DirectoryID: s.store.DirectoryID(), CleanEpoch: cleanEpoch,
	})
	if err != nil {
		return err
	}
	s.onStopDo(s.controller.Close)
	return s.store.BindCluster(s.controller.Image().ClusterID())
}

// votesOnly reports whether the node keeps metadata but serves no clients.
func (s *Server) votesOnly() bool {
	return !slices.Contains(config.ProcessRoles.In(s.static), "broker")
}

func (s *Server) advertised() []meta.Listener {
	var all []meta.Listener
	for _, l := range s.endpoints.Brokers {
		all = append(all, meta.Listener{Name: l.Name, Host: l.Advertised.Host, Port: int32(l.Advertised.Port), Protocol: string(l.Protocol)})
	}
	return all
}

// handOver never fails a stop: without it, others take over when the session ends.
func (s *Server) handOver() error {
	ctx, cancel := context.WithTimeout(context.Background(), handOverTimeout)
	defer cancel()
	if err := s.controller.HandOver(ctx); err != nil {
		s.opts.Logger.Warn("stopping without handing over leaderships", "error", err)
	}
	return nil
}

// Failed delivers a fault after which the node must be closed.
func (s *Server) Failed() <-chan error { return s.controller.Failed() }
