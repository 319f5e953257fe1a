package quorum

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/meta"
)

const (
	statusPath     = "/winnow/v1/voter"
	maxStatusBytes = 64 << 10
	surveyTimeout  = time.Second
)

// status is what a voter says of itself, from the moment its port is open.
type status struct {
	Node int32 `json:"node"`
	// Process tells two processes with one node id apart.
	Process string `json:"process"`
	// ClusterID is empty until the voter's folder or member holds a cluster.
	ClusterID string `json:"cluster_id"`
	// Voters lists the node ids in its controller.quorum.voters.
	Voters []int32 `json:"voters"`
	// ExpiresLeases is set if it runs a leaseExpirer, which older versions do not.
	ExpiresLeases bool `json:"expires_leases"`

	// Blank is set if it has nothing to remember: no cluster that has ever had
	// a quorum has counted on it.
	Blank bool `json:"blank"`
	// Members is empty until its member runs in a cluster that has had a quorum.
	Members []memberStatus `json:"members"`
	Leads   bool           `json:"leads"`
	Term    uint64         `json:"term"`
	Index   uint64         `json:"index"`
}

// memberStatus is an entry in etcd's membership.
type memberStatus struct {
	ID uint64 `json:"id"`
	// Name is the node id. It is empty for a newcomer that has not yet started.
	Name    string `json:"name"`
	URL     string `json:"url"`
	Started bool   `json:"started"`
}

// voters reaches the controller listeners of the configured voters.
type voters struct {
	list     []config.Voter
	listener string
	// keys is nil if they speak plain text.
	keys   *auth.NodeTLS
	client *http.Client
}

func newVoters(layers config.Layers, list []config.Voter, log *slog.Logger) (*voters, error) {
	names := config.ControllerListenerNames.In(layers)
	if len(names) == 0 {
		return nil, fmt.Errorf("a cluster needs %s", config.ControllerListenerNames.Name)
	}
	v := &voters{list: list, listener: strings.ToUpper(names[0])}
	protocol, err := layers.ListenerProtocol(v.listener)
	if err != nil {
		return nil, err
	}
	if protocol.SASL() {
		return nil, fmt.Errorf("listener %s is %s, but controllers log in by certificate only: make it SSL", v.listener, protocol)
	}
	if protocol.TLS() {
		keys, err := auth.NewControllerTLS(layers.ForListener(v.listener), log.With("listener", v.listener))
		if err != nil {
			return nil, fmt.Errorf("listener %s: %w", v.listener, err)
		}
		v.keys = keys
	}
	v.client = newHTTPClient(v.clientTLS())
	return v, nil
}

func (v *voters) clientTLS() tlsSource {
	if v.keys == nil {
		return nil
	}
	return v.keys.ClientConfig
}

func (v *voters) url(voter config.Voter) string {
	if v.keys == nil {
		return "http://" + voter.Address.String()
	}
	return "https://" + voter.Address.String()
}

func (v *voters) urls() (urls []string) {
	for _, voter := range v.list {
		urls = append(urls, v.url(voter))
	}
	return urls
}

func (v *voters) ids() (ids []int32) {
	for _, voter := range v.list {
		ids = append(ids, voter.ID)
	}
	return ids
}

func (v *voters) close() { v.client.CloseIdleConnections() }

// answer is a voter's status, or why it gave none.
type answer struct {
	voter config.Voter
	status
	err error
}

// survey asks all voters at once, this node included.
func (v *voters) survey(ctx context.Context) []answer {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	answers := make([]answer, len(v.list))
	var asking sync.WaitGroup
	for i, voter := range v.list {
		asking.Go(func() {
			answers[i].voter = voter
			answers[i].status, answers[i].err = v.ask(ctx, voter)
		})
	}
	asking.Wait()
	return answers
}

func (v *voters) ask(ctx context.Context, voter config.Voter) (s status, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, v.url(voter)+statusPath, nil)
	if err != nil {
		return s, err
	}
	response, err := v.client.Do(request)
	if err != nil {
		return s, err
	}
	defer func() { _ = response.Body.Close() }() // Only read from.
	if response.StatusCode != http.StatusOK {
		return s, fmt.Errorf("%s answers %s", v.url(voter), response.Status)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxStatusBytes)).Decode(&s); err != nil {
		return status{}, fmt.Errorf("%s is not a Winnow voter: %w", v.url(voter), err)
	}
	if voter.ID >= 0 && s.Node != voter.ID {
		return status{}, fmt.Errorf("%s is node %d, not node %d", v.url(voter), s.Node, voter.ID)
	}
	return s, nil
}

func (v *voters) describe(ctx context.Context) meta.Quorum {
	protocol := config.Plaintext
	if v.keys != nil {
		protocol = config.SSL
	}
	quorum := meta.Quorum{Leader: meta.NoNode}
	for _, a := range v.survey(ctx) {
		voter := meta.Voter{ID: a.voter.ID, Index: -1, Listener: meta.Listener{
			Name: v.listener, Host: a.voter.Address.Host, Port: int32(a.voter.Address.Port), Protocol: string(protocol),
		}}
		if a.err == nil {
			voter.ID, voter.Index = a.Node, int64(a.Index)
		}
		if a.Leads && int64(a.Term) > quorum.Term {
			quorum.Leader, quorum.Term = a.Node, int64(a.Term)
		}
		if voter.ID >= 0 {
			quorum.Voters = append(quorum.Voters, voter)
		}
	}
	return quorum
}
