package quorum

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	grpccredentials "google.golang.org/grpc/credentials"
)

// tlsSource returns the settings for the next connection, so that it follows
// the key store and the trust store. A nil source means plain text.
type tlsSource func() *tls.Config

// dial connects to etcd directly, whatever proxy the environment names.
func dial(endpoints []string, secure tlsSource) (*clientv3.Client, error) {
	// By default gRPC backs off for up to two minutes from a member that restarts.
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = pollInterval, time.Second
	options := []grpc.DialOption{
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: attemptTimeout}),
	}
	if secure != nil {
		options = append(options, grpc.WithTransportCredentials(currentTLS{grpccredentials.NewTLS(secure()), secure}))
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints:            endpoints,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: attemptTimeout,
		DialOptions:          options,
		Logger:               zap.NewNop(),
	})
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", strings.Join(endpoints, ","), err)
	}
	return client, nil
}

// currentTLS is gRPC's TLS with fresh settings for each handshake.
type currentTLS struct {
	grpccredentials.TransportCredentials
	source tlsSource
}

func (c currentTLS) ClientHandshake(
	ctx context.Context, authority string, conn net.Conn,
) (net.Conn, grpccredentials.AuthInfo, error) {
	return grpccredentials.NewTLS(c.source()).ClientHandshake(ctx, authority, conn)
}

func (c currentTLS) Clone() grpccredentials.TransportCredentials { return c }

// newHTTPClient returns a client that uses no proxy.
func newHTTPClient(secure tlsSource) *http.Client {
	transport := &http.Transport{IdleConnTimeout: time.Minute}
	if secure != nil {
		transport.DialTLSContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: attemptTimeout}, Config: secure()}
			return dialer.DialContext(ctx, network, address)
		}
	}
	return &http.Client{Transport: transport}
}

// bypassProxyForPeers makes the member reach the other voters directly. etcd has
// no setting for that: it follows the environment, which Go reads at first use.
func bypassProxyForPeers() error { return os.Setenv("NO_PROXY", "*") }
