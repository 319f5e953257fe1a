package admin

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/meta"
)

// overviewDuties limits each of an overview's lists.
const overviewDuties = 20

// Overview is the state of the cluster. Its totals cover the topics that the
// caller may see, the broker's own left out.
type Overview struct {
	ClusterID  string    `json:"cluster_id"`
	Controller int32     `json:"controller"`
	Now        time.Time `json:"now"`
	Brokers    []Broker  `json:"brokers"`

	Topics                    int `json:"topics"`
	Partitions                int `json:"partitions"`
	OfflinePartitions         int `json:"offline_partitions"`
	UnderReplicatedPartitions int `json:"under_replicated_partitions"`
	// Bytes counts every replica, and Records one copy.
	Bytes   int64 `json:"bytes"`
	Records int64 `json:"records"`

	// Overdue is worst first, and Upcoming soonest first.
	Overdue     []Duty  `json:"overdue"`
	Upcoming    []Duty  `json:"upcoming"`
	Unreachable []int32 `json:"unreachable"`
}

// Broker is one node. What only the node itself knows is zero unless it is Reachable.
type Broker struct {
	ID        int32  `json:"id"`
	Address   string `json:"address"`
	Rack      string `json:"rack"`
	State     string `json:"state"`
	Version   string `json:"version"`
	Reachable bool   `json:"reachable"`
	Replicas  int    `json:"replicas"`
	Leaders   int    `json:"leaders"`
	Bytes     int64  `json:"bytes"`
	Disks     []Disk `json:"disks"`
}

// Disk is the file system under one data folder.
type Disk struct {
	Path       string `json:"path"`
	TotalBytes int64  `json:"total_bytes"`
	FreeBytes  int64  `json:"free_bytes"`
	Full       bool   `json:"full"`
	Error      string `json:"error"`
}

// Overview needs Describe on the cluster.
func (s *Service) Overview(ctx context.Context, who auth.Identity) (Overview, error) {
	if err := s.check(who, auth.Describe, auth.Cluster()); err != nil {
		return Overview{}, err
	}
	image := s.opts.Controller.Image()
	census := s.takeCensus(ctx, s.allNodes(), "")
	overview := Overview{
		ClusterID: image.ClusterID(), Controller: image.ControllerID(), Now: s.opts.Clock.Now().UTC(),
		Brokers: brokers(image, census), Overdue: []Duty{}, Upcoming: []Duty{}, Unreachable: census.unreachable,
	}
	for _, topic := range image.Topics() {
		if s.allowed(who, auth.Describe, auth.Topic(topic.Name)) {
			overview.add(topic, census)
		}
	}
	slices.SortStableFunc(overview.Overdue, func(a, b Duty) int { return cmp.Compare(b.OverdueMs, a.OverdueMs) })
	slices.SortStableFunc(overview.Upcoming, func(a, b Duty) int { return a.StartsAt.Compare(b.StartsAt) })
	overview.Overdue = overview.Overdue[:min(len(overview.Overdue), overviewDuties)]
	overview.Upcoming = overview.Upcoming[:min(len(overview.Upcoming), overviewDuties)]
	return overview, nil
}

// add counts a topic. An internal one shows only where something is wrong with it.
func (o *Overview) add(topic *meta.Topic, c census) {
	for number := range topic.Partitions {
		p, _, diskBytes := c.partition(topic, int32(number))
		o.Overdue = append(o.Overdue, p.Overdue...)
		if p.Leader == meta.NoNode {
			o.OfflinePartitions++
		} else if len(p.InSync) < len(p.Replicas) {
			o.UnderReplicatedPartitions++
		}
		if topic.Internal() {
			continue
		}
		o.Partitions++
		o.Bytes += diskBytes
		o.Records += p.Records
		if p.NextDuty != nil && p.NextDuty.OverdueMs == 0 {
			o.Upcoming = append(o.Upcoming, *p.NextDuty)
		}
	}
	if !topic.Internal() {
		o.Topics++
	}
}

func brokers(image *meta.Image, c census) []Broker {
	replicas, leaders := map[int32]int{}, map[int32]int{}
	for _, topic := range image.Topics() {
		for _, partition := range topic.Partitions {
			leaders[partition.Leader]++
			for _, node := range partition.Replicas {
				replicas[node]++
			}
		}
	}
	list := []Broker{}
	for _, registered := range image.Brokers() {
		survey, reachable := c.nodes[registered.ID]
		broker := Broker{
			ID: registered.ID, Address: addressOf(registered), Rack: registered.Rack, State: registered.State.String(), Version: survey.Version, Reachable: reachable,
			Replicas: replicas[registered.ID], Leaders: leaders[registered.ID], Disks: listOf(survey.Disks),
		}
		for i := range survey.Replicas {
			broker.Bytes += survey.Replicas[i].View.Bytes
		}
		list = append(list, broker)
	}
	return list
}

func addressOf(broker *meta.Broker) string {
	if len(broker.Listeners) == 0 {
		return ""
	}
	return net.JoinHostPort(broker.Listeners[0].Host, strconv.Itoa(int(broker.Listeners[0].Port)))
}

func (s *Service) disks() []Disk {
	var disks []Disk
	for _, dir := range s.opts.Store.Dirs() {
		disk := Disk{Path: dir.Path, TotalBytes: dir.TotalBytes, FreeBytes: dir.FreeBytes, Full: dir.Full}
		if dir.Err != nil {
			disk.Error = dir.Err.Error()
		}
		disks = append(disks, disk)
	}
	return disks
}

// CheckMonitoring refuses a caller who may not see the metrics.
func (s *Service) CheckMonitoring(who auth.Identity) error {
	return s.check(who, auth.Describe, auth.Cluster())
}
