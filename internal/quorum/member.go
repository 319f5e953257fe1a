package quorum

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
	"github.com/winnow/winnow/internal/meta/etcdstore"
)

const (
	// folderName is the member's folder within the first data folder.
	folderName = "etcd"

	// When etcd's leader dies with a broker, failover waits for an election of
	// one to two timeouts, then one more, then the session. etcd's default of a
	// second would take that past five.
	electionTimeout   = 500 * time.Millisecond
	heartbeatInterval = 100 * time.Millisecond

	// Watchers that fall further behind than historyKept load everything again.
	historyKept = "1m"
	// An entry can be a megabyte, and etcd keeps this many in memory.
	entriesPerSnapshot = 1000
	catchUpEntries     = 250
	// walSegmentBytes is allocated twice over in advance, so the log can be
	// written for a good while on a full disk.
	walSegmentBytes = 16 << 20
)

var shrinkWALSegments = sync.OnceFunc(func() { wal.SegmentSizeBytes = walSegmentBytes })

// member is the etcd member that a voter embeds.
type member struct {
	log    *slog.Logger
	voters *voters
	folder string
	url    string
	hasLog bool
	// identity is the part of the voter's status that needs no running member.
	identity status
	// othersHaveCluster is set if another voter brought a cluster id along.
	othersHaveCluster bool

	port *port
	// credentials is nil in plain text.
	credentials *credentials
	// etcd is stored after client and store are set.
	etcd   atomic.Pointer[embed.Etcd]
	client *clientv3.Client
	store  *etcdstore.Store

	failed  chan error
	stop    context.CancelFunc
	running sync.WaitGroup
}

// startMember returns once the member is part of a quorum.
func startMember(ctx context.Context, node meta.Applicant, v *voters) (*member, error) {
	layers := config.Layers{Static: node.Static}
	id := int32(config.NodeID.In(layers))
	m := &member{
		log:    node.Logger,
		voters: v,
		folder: filepath.Join(node.Folder, folderName),
		url:    v.url(v.list[slices.Index(v.ids(), id)]),
		failed: make(chan error, 1),
	}
	m.hasLog = wal.Exist(datadir.ToWALDir(m.folder))
	m.identity = status{
		Node:      id,
		Process:   rand.Text(),
		ClusterID: node.ClusterID,
		Voters:    v.ids(),

		ExpiresLeases: true,
		// A folder names its cluster before that counts on it, or holds it in Own.
		Blank: node.ClusterID == "" && !m.hasLog || node.Own != nil,
	}
	var err error
	if m.port, err = openPort(layers, v, m.log, m.status); err != nil {
		return nil, err
	}
	var background context.Context
	background, m.stop = context.WithCancel(context.Background())
	if err := m.start(ctx); err != nil {
		return nil, errors.Join(err, m.close())
	}
	server, expirer := m.etcd.Load().Server, leaseExpirer{client: m.client}
	leads := func() bool { return server.Leader() == server.MemberID() }
	m.running.Go(func() { m.watchOver(background) })
	m.running.Go(func() { maintain(background, server, m.log) })
	m.running.Go(func() { expirer.run(background, leads, m.log) })
	m.running.Go(func() {
		// This ends only with success, or with the member.
		_ = poll(background, m.log, "waiting to update the voters' membership", m.tidyMembership)
	})
	return m, nil
}

func (m *member) start(ctx context.Context) error {
	existing, err := m.admit(ctx)
	if err != nil {
		return err
	}
	settings, err := m.etcdConfig(existing)
	if err != nil {
		return err
	}
	if err := bypassProxyForPeers(); err != nil {
		return err
	}
	shrinkWALSegments()
	etcd, err := embed.StartEtcd(settings)
	if err != nil {
		return fmt.Errorf("starting the metadata store in %s: %w", m.folder, err)
	}
	m.client = v3client.New(etcd.Server)
	m.store = etcdstore.New(m.client, embeddedPrefix)
	m.etcd.Store(etcd)
	m.port.attach(etcd.Server)
	return poll(ctx, m.log, "waiting for the voters to elect a leader", func(ctx context.Context) error {
		select {
		case <-etcd.Server.ReadyNotify():
			return nil
		case <-etcd.Server.StopNotify():
			return refusal{m.stoppedError()}
		case <-ctx.Done():
			return errors.New("no majority has answered")
		}
	})
}

func (m *member) stoppedError() error {
	return fmt.Errorf("this node is no longer one of the voters: to make it one again, remove %s and start it", m.folder)
}

func (m *member) etcdConfig(existing []memberStatus) (*embed.Config, error) {
	self, err := url.Parse(m.url)
	if err != nil {
		return nil, err
	}
	c := embed.NewConfig()
	c.Name = strconv.Itoa(int(m.identity.Node))
	c.Dir = m.folder
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(newEtcdLogger(m.log))
	// The member listens on nothing itself: the port calls its handlers.
	c.ListenPeerUrls, c.ListenClientUrls = nil, nil
	c.AdvertisePeerUrls, c.AdvertiseClientUrls = []url.URL{*self}, []url.URL{*self}
	c.EnableGRPCGateway = false
	c.TickMs, c.ElectionMs = uint(heartbeatInterval.Milliseconds()), uint(electionTimeout.Milliseconds())
	c.AutoCompactionMode, c.AutoCompactionRetention = embed.CompactorModePeriodic, historyKept
	c.SnapshotCount, c.SnapshotCatchUpEntries = entriesPerSnapshot, catchUpEntries
	c.MaxWalFiles, c.QuotaBackendBytes = 2, quotaBytes

	var seats []string
	for _, member := range existing {
		if member.Name == "" {
			member.Name = strconv.FormatUint(member.ID, 16)
		}
		c.ClusterState = embed.ClusterStateFlagExisting
		seats = append(seats, member.Name+"="+member.URL)
	}
	if existing == nil {
		for _, voter := range m.voters.list {
			seats = append(seats, fmt.Sprintf("%d=%s", voter.ID, m.voters.url(voter)))
		}
	}
	c.InitialCluster, c.InitialClusterToken = strings.Join(seats, ","), "winnow"
	if m.voters.keys == nil {
		return c, nil
	}
	if m.credentials, err = exportCredentials(m.voters.keys, filepath.Join(m.folder, "tls")); err != nil {
		return nil, fmt.Errorf("passing the controller listener's key to etcd: %w", err)
	}
	c.PeerTLSInfo = m.credentials.info()
	return c, nil
}

// watchOver reports the member's end, and keeps its certificate fresh.
func (m *member) watchOver(ctx context.Context) {
	var renewal <-chan time.Time
	if m.credentials != nil {
		renewal = time.Tick(rereadInterval)
	}
	for {
		select {
		case <-renewal:
			m.credentials.renew(m.log)
		case <-m.etcd.Load().Server.StopNotify():
			m.failed <- m.stoppedError()
			return
		case <-ctx.Done():
			return
		}
	}
}

func (m *member) status(r *http.Request) status {
	s, etcd := m.identity, m.etcd.Load()
	if etcd == nil {
		return s
	}
	members := m.members()
	if slices.ContainsFunc(members, func(member memberStatus) bool { return member.Started }) {
		s.Members, s.Blank = members, false
	} else if s.ClusterID == "" {
		s.Blank = true
	}
	s.Leads = etcd.Server.Leader() == etcd.Server.MemberID()
	s.Term, s.Index = etcd.Server.Term(), etcd.Server.AppliedIndex()
	if s.ClusterID == "" {
		s.ClusterID, _ = m.store.ClusterID(r.Context()) // Unknown, then.
	}
	return s
}

func (m *member) members() (members []memberStatus) {
	for _, member := range m.etcd.Load().Server.Cluster().Members() {
		members = append(members, memberStatus{
			ID:   uint64(member.ID),
			Name: member.Name,
			URL:  member.PeerURLs[0],
			// A member publishes its client address once it is part of a quorum.
			Started: len(member.ClientURLs) > 0,
		})
	}
	return members
}

func (m *member) close() error {
	m.stop()
	m.running.Wait()
	var errs []error
	if etcd := m.etcd.Load(); etcd != nil {
		m.passLeadership(etcd)
		m.etcd.Store(nil)
		m.port.detach()
		errs = append(errs, m.store.Close())
		// Close alone would wait seconds for a successor that may be stopping too.
		etcd.Server.HardStop()
		etcd.Close()
	}
	m.voters.close()
	if m.credentials != nil {
		errs = append(errs, m.credentials.remove())
	}
	return errors.Join(append(errs, m.port.close())...)
}

// passLeadership spares the others an election, if this member leads.
func (m *member) passLeadership(etcd *embed.Etcd) {
	self := etcd.Server.MemberID()
	if etcd.Server.Leader() != self {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), surveyTimeout+electionTimeout)
	defer cancel()
	members := m.members()
	for _, a := range m.voters.survey(ctx) {
		seat := candidate{status: a.status}.seat(members)
		if len(a.Members) == 0 || a.Node == m.identity.Node || seat < 0 {
			continue
		}
		if err := etcd.Server.MoveLeader(ctx, uint64(self), members[seat].ID); err != nil {
			m.log.Debug("leaving the voters to elect a leader", "cause", err)
		}
		return
	}
}
