package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/winnow/winnow/internal/config"
	"github.com/winnow/winnow/internal/httpapi"
)

// apiTimeout is above the longest that a broker works on one request.
const apiTimeout = 30 * time.Minute

// apiClient calls a Winnow broker's HTTP API.
type apiClient struct {
	base      *url.URL
	clusterID string
	client    *http.Client
}

// api finds the HTTP API through the broker.
func (s *session) api(ctx context.Context) (*apiClient, error) {
	address, isWinnow := s.httpAddress()
	if !isWinnow {
		return nil, fmt.Errorf("the broker at %s is not Winnow, and only Winnow can do this", s.address)
	}
	base, err := url.Parse(address)
	if err != nil || base.Host == "" {
		return nil, fmt.Errorf("the broker at %s gives no HTTP address; see its http.listener", s.address)
	}
	if (config.Address{Host: base.Hostname()}).Wildcard() {
		host, _, _ := net.SplitHostPort(s.address)
		base.Host = net.JoinHostPort(host, base.Port())
	}
	metadata, err := s.admin.BrokerMetadata(ctx)
	if err != nil {
		return nil, err
	}
	return &apiClient{base: base, clusterID: metadata.Cluster, client: &http.Client{
		Transport: s.access.HTTPTransport(), Timeout: apiTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// findAPI connects only to learn where the HTTP API is.
func (o *online) findAPI(ctx context.Context) (*apiClient, error) {
	s, err := o.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer s.close()
	return s.api(ctx)
}

// errUnavailable matches a refusal that may pass, such as for lack of a leader.
var errUnavailable = errors.New("the broker cannot do this now")

// apiFailure is a refusal, in the broker's words.
type apiFailure struct {
	status  int
	message string
}

func (f apiFailure) Error() string { return f.message }

func (f apiFailure) Is(target error) bool {
	return target == errUnavailable && f.status == http.StatusServiceUnavailable
}

// topicPath is the API's path of something that belongs to a topic.
func topicPath(topic, rest string) string { return "/topics/" + pathSegment(topic) + rest }

// pathSegment escapes dots too, or "." and ".." would lead elsewhere.
func pathSegment(name string) string { return strings.ReplaceAll(url.PathEscape(name), ".", "%2E") }

// call sends in, unless it is nil, to a path under /api/v1, and decodes the answer into out.
func (c *apiClient) call(ctx context.Context, method, path string, in, out any) error {
	var body io.Reader
	if in != nil {
		encoded, err := json.Marshal(in)
		if err != nil {
			return err
		}
		body = bytes.NewReader(encoded)
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base.String()+"/api/v1"+path, body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(httpapi.ClusterHeader, c.clusterID)
	response, err := c.client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach the broker's HTTP address %s (see its http.listener and http.advertised.address): %w", c.base, failed.Err)
	} else if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()

	if response.StatusCode < http.StatusMultipleChoices {
		return json.NewDecoder(response.Body).Decode(out)
	}
	var failure httpapi.Failure
	if json.NewDecoder(response.Body).Decode(&failure) != nil || failure.Message == "" {
		return fmt.Errorf("%s answered %s", c.base, response.Status)
	}
	return apiFailure{response.StatusCode, failure.Message}
}

// pause waits between two looks at something slow, longer as it goes on.
func pause(ctx context.Context, since time.Time) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(min(max(time.Since(since)/5, 10*time.Millisecond), time.Second)):
		return nil
	}
}
