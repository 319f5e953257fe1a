package quorum

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/etcdhttp"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"google.golang.org/grpc"

	"github.com/winnow/winnow/internal/config"
)

// port is the controller listener. etcd wants one port for its peers and one
// for its clients; a KRaft properties file has one for both, so this tells
// them apart, and answers for the voter's status besides.
type port struct {
	http   *http.Server
	served chan struct{}
	status func(*http.Request) status
	// member is nil until etcd runs.
	member atomic.Pointer[handlers]
}

type handlers struct {
	peers   http.Handler
	clients *grpc.Server
}

func openPort(layers config.Layers, v *voters, log *slog.Logger, status func(*http.Request) status) (*port, error) {
	address, err := listenAddress(layers, v)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listener %s: %w", v.listener, err)
	}
	if v.keys != nil {
		listener = tls.NewListener(listener, v.keys.ServerConfig("h2", "http/1.1"))
	}
	p := &port{status: status, served: make(chan struct{})}
	p.http = &http.Server{
		Handler:           p,
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       5 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	p.http.Protocols.SetHTTP1(true)
	p.http.Protocols.SetHTTP2(true)
	p.http.Protocols.SetUnencryptedHTTP2(true)
	go func() {
		defer close(p.served)
		log.Debug("the controller listener has closed", "cause", p.http.Serve(listener))
	}()
	return p, nil
}

// listenAddress refuses a controller listener that strangers could use.
func listenAddress(layers config.Layers, v *voters) (string, error) {
	endpoints, err := layers.Endpoints()
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(endpoints.Controllers, func(l config.Listener) bool { return l.Name == v.listener })
	if i < 0 {
		return "", fmt.Errorf("this node is a voter, so %s must include %s://host:port", config.Listeners.Name, v.listener)
	}
	address := endpoints.Controllers[i].Bind
	if v.keys == nil && !address.Loopback() && !config.ControllerAllowUnauthenticated.In(layers) {
		return "", fmt.Errorf("listener %s at %s would let anyone who reaches it change all metadata: make it SSL, or set %s=true",
			v.listener, address, config.ControllerAllowUnauthenticated.Name)
	}
	return address.String(), nil
}

func (p *port) attach(server *etcdserver.EtcdServer) {
	p.member.Store(&handlers{
		peers:   etcdhttp.NewPeerHandler(server.Logger(), server),
		clients: v3rpc.Server(server, nil, nil),
	})
}

func (p *port) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch member := p.member.Load(); {
	case r.URL.Path == statusPath:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(p.status(r)) // The caller has hung up.
	case member == nil:
		http.Error(w, "the voter is starting or stopping", http.StatusServiceUnavailable)
	case r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc"):
		member.clients.ServeHTTP(w, r)
	default:
		member.peers.ServeHTTP(w, r)
	}
}

// detach ends the clients' calls, which must not outlive the member.
func (p *port) detach() {
	if member := p.member.Swap(nil); member != nil {
		member.clients.Stop()
	}
}

func (p *port) close() error {
	err := p.http.Close()
	<-p.served
	return err
}
