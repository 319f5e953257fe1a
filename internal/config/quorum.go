package config

import (
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// maxVoters is the most members that etcd is built for.
const maxVoters = 9

// Voter is a node that keeps a copy of the cluster's metadata.
type Voter struct {
	// ID is -1 if only the address is known.
	ID      int32
	Address Address
}

// Quorum says where a node finds the metadata: with Voters, at Etcd, or, if
// both are empty, in its own folder.
type Quorum struct {
	Voters []Voter
	// Votes is set if this node is among Voters.
	Votes bool
	Etcd  []string
	// Broker is false for a node that only votes.
	Broker bool
}

// SingleNode reports whether the node is a cluster of one.
func (q Quorum) SingleNode() bool { return len(q.Voters) == 0 && len(q.Etcd) == 0 }

// Quorum reads the quorum settings and checks that they agree.
func (l Layers) Quorum() (q Quorum, err error) {
	roles := ProcessRoles.In(l)
	q.Broker = slices.Contains(roles, "broker")
	mayVote := slices.Contains(roles, "controller")
	if q.Voters, err = parseVoters(QuorumVoters.In(l)); err != nil {
		return q, fmt.Errorf("%s: %w", QuorumVoters.Name, err)
	}
	node := int32(NodeID.In(l))
	q.Votes = slices.ContainsFunc(q.Voters, func(v Voter) bool { return v.ID == node })
	switch {
	case len(EtcdEndpoints.In(l)) > 0:
		// The voters of a Kafka properties file may stay in it.
		q.Voters, q.Votes = nil, false
		q.Etcd, err = parseEtcdEndpoints(EtcdEndpoints.In(l))
	case q.Votes && !mayVote:
		err = fmt.Errorf("%s=%d belongs to a voter in %s, but %s lacks controller", NodeID.Name, node, QuorumVoters.Name, ProcessRoles.Name)
	case q.Votes && q.Broker && len(q.Voters) == 1:
		q.Voters, q.Votes = nil, false
	case len(q.Voters) == 0:
		q.Voters, err = l.bootstrapVoters(mayVote)
	}
	if err == nil && !q.Broker && !q.Votes {
		err = fmt.Errorf("%s lacks broker, so node %d must be one of %s", ProcessRoles.Name, node, QuorumVoters.Name)
	}
	return q, err
}

func parseVoters(items []string) ([]Voter, error) {
	if len(items) > maxVoters {
		return nil, fmt.Errorf("%d voters are too many: the limit is %d", len(items), maxVoters)
	}
	var voters []Voter
	for _, item := range items {
		idText, addressText, _ := strings.Cut(item, "@")
		id, idErr := strconv.ParseUint(strings.TrimSpace(idText), 10, 31)
		address, err := parseRemoteAddress(addressText)
		if idErr != nil || err != nil {
			return nil, fmt.Errorf("%q is not id@host:port", item)
		}
		if slices.ContainsFunc(voters, func(v Voter) bool { return v.ID == int32(id) || v.Address == address }) {
			return nil, fmt.Errorf("%q repeats another voter's id or address", item)
		}
		voters = append(voters, Voter{int32(id), address})
	}
	slices.SortFunc(voters, func(a, b Voter) int { return int(a.ID - b.ID) })
	return voters, nil
}

func parseRemoteAddress(text string) (Address, error) {
	address, err := ParseAddress(strings.TrimSpace(text))
	if err == nil && (address.Port == 0 || address.Wildcard()) {
		err = fmt.Errorf("%q is not an address that others can reach", text)
	}
	return address, err
}

func (l Layers) bootstrapVoters(mayVote bool) ([]Voter, error) {
	var voters []Voter
	for _, item := range QuorumBootstrapServers.In(l) {
		address, err := parseRemoteAddress(item)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", QuorumBootstrapServers.Name, err)
		}
		voters = append(voters, Voter{ID: -1, Address: address})
	}
	switch {
	case len(voters) == 0 || !mayVote:
		return voters, nil
	case len(voters) == 1 && l.isOwnController(voters[0].Address):
		return nil, nil
	default:
		return nil, fmt.Errorf("%s names other nodes: list the voters in %s, or set %s=broker if this node is not one",
			QuorumBootstrapServers.Name, QuorumVoters.Name, ProcessRoles.Name)
	}
}

func (l Layers) isOwnController(address Address) bool {
	endpoints, err := l.Endpoints()
	if err != nil || len(endpoints.Controllers) == 0 {
		return isOwnHost(address)
	}
	return slices.ContainsFunc(endpoints.Controllers, func(own Listener) bool {
		return own.Advertised == address || own.Bind == address || own.Bind.Port == address.Port && isOwnHost(address)
	})
}

func isOwnHost(address Address) bool {
	if address.Loopback() {
		return true
	}
	// A host that cannot be looked up is not this one.
	ips, _ := net.LookupIP(address.Host)
	interfaces, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(interfaces, func(own net.Addr) bool {
		network, ok := own.(*net.IPNet)
		return ok && slices.ContainsFunc(ips, network.IP.Equal)
	})
}

func parseEtcdEndpoints(items []string) ([]string, error) {
	var endpoints []string
	var scheme string
	for _, item := range items {
		if !strings.Contains(item, "://") {
			item = "http://" + item
		}
		u, err := url.Parse(item)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Port() == "" || u.User != nil {
			return nil, fmt.Errorf("%s: each must be http://host:port or https://host:port, without a login", EtcdEndpoints.Name)
		}
		if scheme != "" && scheme != u.Scheme {
			return nil, fmt.Errorf("%s mixes http and https", EtcdEndpoints.Name)
		}
		scheme = u.Scheme
		endpoints = append(endpoints, u.Scheme+"://"+u.Host)
	}
	return endpoints, nil
}
