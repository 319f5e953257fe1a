// Package controller decides where partitions live, who leads them and which
// replicas are in sync.
//
// Every broker has a Controller and calls it directly. A decision is a function
// of a meta.Draft, and commits only if its image was the latest, so it does not
// matter which broker makes it. The one that the image names as controller also
// does the work that nobody asks for: failover, ending reassignments,
// adding replicas to the internal topics, and giving partitions back to their
// preferred leaders.
package controller

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
)

// Options describes the broker that a Controller works for.
type Options struct {
	// Store is closed by the caller, after the Controller.
	Store meta.Store

	NodeID int32
	// Listeners are the advertised ones.
	Listeners   []meta.Listener
	Rack        string
	HTTPAddress string

	// ClusterID is the cluster that the data folder belongs to, or empty if
	// the folder is new.
	ClusterID string
	// DirectoryID tells this data folder from the node's earlier ones.
	DirectoryID string
	// CleanEpoch is the Epoch that the last clean stop left in the folder.
	// Any other value means that the logs may have lost their tails.
	CleanEpoch int64

	Static config.Values
	// SingleNode says that no other broker uses the Store.
	SingleNode bool

	Logger *slog.Logger
	// Random makes ids, which also seed placement. It defaults to crypto/rand.
	Random io.Reader
}

// Controller changes the metadata on behalf of one broker. It is safe for
// concurrent use. A call that succeeds returns once Image shows its effect; one
// that fails with REQUEST_TIMED_OUT may still take effect.
type Controller struct {
	opts        Options
	log         *slog.Logger
	watcher     *meta.Watcher
	committer   *committer
	incarnation string

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	failed  chan error

	session  atomic.Pointer[session]
	epoch    atomic.Int64
	stopping atomic.Bool
	// restartedEmpty counts the partitions whose only copy was gone at the start.
	restartedEmpty atomic.Int64

	producerIDs producerIDs

	randomMu sync.Mutex
}

// Open loads the metadata, and founds the cluster if both the store and the
// folder are new. The broker takes no part in the cluster until Join.
func Open(ctx context.Context, opts Options) (*Controller, error) {
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	if opts.Random == nil {
		opts.Random = rand.Reader
	}
	c := &Controller{opts: opts, log: opts.Logger, failed: make(chan error, 1)}
	c.producerIDs.turn = make(chan struct{}, 1)
	incarnation, err := c.newID()
	if err != nil {
		return nil, err
	}
	c.incarnation = incarnation.String()
	if c.watcher, err = meta.Watch(ctx, opts.Store, c.log); err != nil {
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.committer = newCommitter(opts, c.watcher, c.incarnation)
	c.running.Go(func() { c.committer.run(c.ctx) })
	c.running.Go(func() {
		select {
		case <-c.watcher.Done():
			c.fail(c.watcher.Err())
		case <-c.ctx.Done():
		}
	})
	if err := c.identifyCluster(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// identifyCluster refuses a folder that the metadata does not describe: its
// partitions would be taken for deleted ones.
func (c *Controller) identifyCluster(ctx context.Context) error {
	switch known, folder := c.Image().ClusterID(), c.opts.ClusterID; {
	case known == "" && folder != "":
		return fmt.Errorf("the data folder belongs to cluster %s, but the metadata store is empty", folder)
	case known != folder && folder != "":
		return meta.ForeignFolder(folder, known)
	case known != "":
		return nil
	}
	id, err := c.newID()
	if err != nil {
		return err
	}
	return c.insist(ctx, func(d *meta.Draft) error {
		if d.ClusterID() == "" {
			d.SetCluster(meta.Cluster{ID: id.String()})
		}
		return nil
	})
}

// newID avoids ids that print with a leading dash, which tools take for a flag.
func (c *Controller) newID() (id meta.TopicID, err error) {
	c.randomMu.Lock()
	defer c.randomMu.Unlock()
	if _, err := io.ReadFull(c.opts.Random, id[:]); err != nil {
		return id, fmt.Errorf("drawing an id: %w", err)
	}
	if id.String()[0] == '-' {
		id[0] ^= 0x80
	}
	return id, nil
}

// Close ends the broker's session. Calls that are waiting fail.
func (c *Controller) Close() {
	c.cancel()
	c.running.Wait()
	c.watcher.Close()
}

// Failed delivers a fault that the broker must stop for.
func (c *Controller) Failed() <-chan error { return c.failed }

func (c *Controller) fail(err error) {
	select {
	case c.failed <- err:
	default:
	}
}

// NodeID is the id of this broker.
func (c *Controller) NodeID() int32 { return c.opts.NodeID }

// Image returns the latest metadata that this broker has seen.
func (c *Controller) Image() *meta.Image { return c.watcher.Image() }

// Watcher publishes the images. It is closed with the Controller.
func (c *Controller) Watcher() *meta.Watcher { return c.watcher }

// Layers returns this broker's current settings.
func (c *Controller) Layers() config.Layers { return c.layers(c.Image()) }

// TopicLayers returns a topic's current settings on this broker.
func (c *Controller) TopicLayers(t *meta.Topic) config.Layers {
	return c.Layers().WithTopic(t.Settings)
}

func (c *Controller) layers(m *meta.Image) config.Layers {
	return m.Layers(c.opts.NodeID, c.opts.Static)
}

// Update runs change on a draft of the latest metadata and commits its edits
// atomically. If anything else was committed meanwhile, change runs again, so
// it must be quick and repeatable; it never runs after Update has returned.
// If it returns an error, nothing is written.
func (c *Controller) Update(ctx context.Context, change func(*meta.Draft) error) error {
	return c.committer.submit(ctx, change)[0]
}

// Sync waits until Image holds everything committed before the call.
func (c *Controller) Sync(ctx context.Context) error {
	return c.Update(ctx, func(*meta.Draft) error { return nil })
}

// updateAndSettle also waits for this broker's parts to act on the changes, so
// that a client's next request finds them in force.
func (c *Controller) updateAndSettle(ctx context.Context, changes ...change) []error {
	errs := c.committer.submit(ctx, changes...)
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	if err := c.watcher.Settle(ctx); err != nil {
		c.log.Debug("answering before a metadata change is in force", "cause", err)
	}
	return errs
}
