package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/controller"
	"github.com/winnow/winnow/internal/kafkaapi"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/boltstore"
	"github.com/winnow/winnow/internal/storage"
	"github.com/winnow/winnow/internal/vfs"
)

const handOverTimeout = 3 * time.Second

// ClusterOptions say how to reach a cluster's metadata.
type ClusterOptions struct {
	// OpenCluster may be nil in a program that runs only single nodes.
	OpenCluster meta.Opener
}

type metadata struct {
	store      *storage.Store
	controller *controller.Controller
	// shared is nil on a single node.
	shared meta.SharedStore
	failed chan error
}

// openMetadata locks the data folders and loads the metadata that belongs with them.
func (s *Server) openMetadata(ctx context.Context) (err error) {
	quorum, err := s.static.Quorum()
	if err != nil {
		return err
	}
	dirs := config.LogDirs.In(s.static)
	s.store, err = storage.Open(storage.Options{
		Dirs: dirs, NodeID: s.nodeID(), Clock: s.opts.Clock, Logger: s.opts.Logger,
		FS: vfs.Limit(vfs.OS, s.descriptors.files), MaxOpenFiles: s.descriptors.segments,
	})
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

	open := s.openSharedStore
	if quorum.SingleNode() {
		open = s.openOwnStore
	}
	metaStore, err := open(ctx, filepath.Join(dirs[0], boltstore.FileName))
	if err != nil {
		return err
	}
	s.onStop(metaStore.Close)

	s.controller, err = controller.Open(ctx, controller.Options{
		Store: metaStore, SingleNode: quorum.SingleNode(), Static: s.opts.Static, Logger: s.opts.Logger,
		NodeID: s.nodeID(), Listeners: s.advertised(), Rack: config.Rack.In(s.static), HTTPAddress: s.HTTPURL(),
		ClusterID: s.store.ClusterID(), DirectoryID: s.store.DirectoryID(), CleanEpoch: cleanEpoch,
	})
	if err != nil {
		return err
	}
	s.onStopDo(s.controller.Close)
	s.watchForFaults()
	return s.store.BindCluster(s.controller.Image().ClusterID())
}

func (s *Server) openOwnStore(_ context.Context, path string) (meta.Store, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && s.store.ClusterID() != "" {
		return nil, fmt.Errorf("the data folder belongs to cluster %s and has no %s: give it that cluster's %s or %s, or restore the file",
			s.store.ClusterID(), boltstore.FileName, config.QuorumVoters.Name, config.EtcdEndpoints.Name)
	}
	return boltstore.Open(path)
}

// openSharedStore hands over the store at ownPath, if the node has run alone
// until now, and then removes it: a stale copy would take new topics for deleted.
func (s *Server) openSharedStore(ctx context.Context, ownPath string) (_ meta.Store, err error) {
	if s.opts.OpenCluster == nil {
		return nil, errors.New("this program can run only a single node")
	}
	node := meta.Applicant{Static: s.opts.Static, Folder: filepath.Dir(ownPath), ClusterID: s.store.ClusterID(), Logger: s.opts.Logger}
	if _, err := os.Stat(ownPath); errors.Is(err, fs.ErrNotExist) {
		s.shared, err = s.opts.OpenCluster(ctx, node)
		return s.shared, err
	}
	if node.Own, err = boltstore.Open(ownPath); err != nil {
		return nil, err
	}
	s.shared, err = s.opts.OpenCluster(ctx, node)
	if errors.Is(err, meta.ErrForeignFolder) {
		err = fmt.Errorf("%w; to grow a single node into a cluster, start it before the new nodes", err)
	}
	if err = errors.Join(err, node.Own.Close()); err == nil {
		err = errors.Join(vfs.OS.Remove(ownPath), vfs.OS.SyncDir(node.Folder))
	}
	if err != nil && s.shared != nil {
		return nil, errors.Join(err, s.shared.Close())
	} else if err != nil {
		return nil, err
	}
	s.opts.Logger.Info("this node's metadata is now the cluster's")
	return s.shared, nil
}

func (s *Server) watchForFaults() {
	var storeFailed <-chan error
	if s.shared != nil {
		storeFailed = s.shared.Failed()
	}
	s.failed = make(chan error, 1)
	stop := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		select {
		case err := <-s.controller.Failed():
			s.failed <- err
		case err := <-storeFailed:
			s.failed <- err
		case <-stop:
		}
	})
	s.onStopDo(func() { close(stop); watching.Wait() })
}

// leadershipRoutes are the requests with which operators move leaders and replicas.
func (s *Server) leadershipRoutes() []kafkaapi.Route {
	leadership := &kafkaapi.Leadership{Controller: s.controller}
	if s.shared != nil {
		leadership.Quorum = s.shared.Quorum
	}
	return leadership.Routes()
}

func (s *Server) metadataFull() (full, known bool) {
	if s.shared == nil {
		return false, true // A single node's store has no quota.
	}
	return s.shared.OutOfSpace()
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
func (s *Server) Failed() <-chan error { return s.failed }
