package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/wire"
)

const (
	// softwareName makes a Winnow broker add its HTTP address to ApiVersions.
	softwareName   = "winnow"
	defaultPort    = "9092"
	connectTimeout = 5 * time.Second
	retryTimeout   = 15 * time.Second
)

// online holds the flags of every command that talks to a broker.
type online struct {
	bootstrap     string
	commandConfig string
	json          bool
}

func (o *online) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.bootstrap, "bootstrap-server", "localhost:"+defaultPort, "brokers to connect to, as `host:port`, separated by commas")
	flags.StringVar(&o.commandConfig, "command-config", "", "a Kafka client properties `file` with TLS and SASL settings")
	flags.BoolVar(&o.json, "json", false, "print JSON")
}

// run adapts a command's body to cobra: it connects first and closes after.
func (o *online) run(body func(*cobra.Command, *session, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := o.connect(cmd.Context())
		if err != nil {
			return err
		}
		defer s.close()
		return body(cmd, s, args)
	}
}

// session is a connection to a cluster, Winnow's or Apache Kafka's.
type session struct {
	kafka *kgo.Client
	admin *kadm.Client

	access  *auth.Client
	options []kgo.Opt
	// address is the bootstrap server that answered first, with versions.
	address  string
	versions *kmsg.ApiVersionsResponse
}

// connect returns once any bootstrap server has answered, and fails as soon as
// none can.
func (o *online) connect(ctx context.Context) (*session, error) {
	seeds, err := parseBootstrap(o.bootstrap)
	if err != nil {
		return nil, err
	}
	access, err := auth.LoadClient(o.commandConfig)
	if err != nil {
		return nil, fmt.Errorf("--command-config: %w", err)
	}
	s := &session{access: access}
	s.options = append(access.KafkaOptions(),
		kgo.ClientID(softwareName), kgo.SoftwareNameAndVersion(softwareName, "1"), kgo.DisableClientMetrics(),
		kgo.RetryTimeout(retryTimeout), kgo.MetadataMinAge(100*time.Millisecond), kgo.SeedBrokers(seeds...))
	if s.kafka, err = kgo.NewClient(s.options...); err != nil {
		return nil, usageError{err}
	}
	s.admin = kadm.NewClient(s.kafka)
	if err := s.greet(ctx, seeds); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) greet(ctx context.Context, seeds []string) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	type answer struct {
		address  string
		versions *kmsg.ApiVersionsResponse
		err      error
	}
	answers := make(chan answer, len(seeds))
	for i, broker := range s.kafka.SeedBrokers() {
		go func() {
			request := kmsg.NewPtrApiVersionsRequest()
			request.ClientSoftwareName, request.ClientSoftwareVersion = softwareName, "1"
			versions, err := request.RequestWith(ctx, broker)
			answers <- answer{seeds[i], versions, err}
		}()
	}
	var failures []error
	for range seeds {
		a := <-answers
		if a.err == nil {
			s.address, s.versions = a.address, a.versions
			return nil
		}
		failures = append(failures, unreachable(a.address, a.err))
	}
	return errors.Join(failures...)
}

// unreachable words the failure of a first request.
func unreachable(address string, err error) error {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("cannot reach %s: the host name is unknown", address)
	}
	if _, ok := errors.AsType[*kgo.ErrFirstReadEOF](err); ok {
		return fmt.Errorf("%s closed the connection: if it needs TLS or a login, give them with --command-config", address)
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("cannot reach %s: nothing listens there (start a broker with 'winnow serve', or give --bootstrap-server)", address)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("cannot reach %s: no answer within %s", address, connectTimeout)
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("%s refused the login: check the user and password in --command-config", address)
	}
	return fmt.Errorf("cannot talk to %s: %w", address, err)
}

func parseBootstrap(text string) ([]string, error) {
	var seeds []string
	for seed := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		if scheme, rest, ok := strings.Cut(seed, "://"); ok {
			if strings.HasPrefix(strings.ToLower(scheme), "http") {
				return nil, usagef("--bootstrap-server takes a broker's Kafka address, such as localhost:%s, and not a URL", defaultPort)
			}
			seed = rest
		}
		if _, _, err := net.SplitHostPort(seed); err != nil {
			seed = net.JoinHostPort(strings.Trim(seed, "[]"), defaultPort)
		}
		seeds = append(seeds, seed)
	}
	if len(seeds) == 0 {
		return nil, usagef("--bootstrap-server names no broker")
	}
	return seeds, nil
}

func (s *session) close() { s.kafka.Close() }

// httpAddress returns what a Winnow broker adds to ApiVersions. Kafka adds nothing.
func (s *session) httpAddress() (address string, isWinnow bool) {
	s.versions.UnknownTags.Each(func(tag uint32, value []byte) {
		if tag == wire.HTTPAddressTag {
			address, isWinnow = string(value), true
		}
	})
	return address, isWinnow
}

// newClient returns a further client of the cluster, which the caller closes.
func (s *session) newClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, s.options...)...)
}

// topic describes a topic that must exist.
func (s *session) topic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	topics, err := s.admin.ListTopicsWithInternal(ctx, name)
	if err == nil {
		err = topics[name].Err
	}
	return topics[name], refusal("topic "+name, err, "")
}

// confirmTopic is confirm with the topic's name as the answer. It fails if that
// name is another topic's by the time that the user has typed it.
func (s *session) confirmTopic(cmd *cobra.Command, question string, topic kadm.TopicDetail) error {
	if err := confirm(cmd, question, topic.Topic); err != nil {
		return err
	}
	now, err := s.topic(uncached(cmd.Context()), topic.Topic)
	if err == nil && now.ID != topic.ID {
		return fmt.Errorf("topic %s has been deleted and created again since the question, so nothing was changed", topic.Topic)
	}
	return err
}

// uncached makes kadm ask a broker for metadata, since its cache holds no rights.
func uncached(ctx context.Context) context.Context { return kadm.WithAuthorizedOps(ctx) }

// refusal words a broker's error about a subject, such as "topic clicks". The
// broker's own message is best where it sent one.
func refusal(subject string, err error, message string) error {
	code, coded := errors.AsType[*kerr.Error](err)
	switch {
	case !coded:
		return err
	case code == kerr.UnknownTopicOrPartition:
		return errcode.New(code, "%s does not exist", subject)
	case code == kerr.TopicAlreadyExists:
		return errcode.New(code, "%s exists already", subject)
	case strings.HasSuffix(code.Message, "AUTHORIZATION_FAILED"):
		return errcode.New(code, "%s: this user lacks the right (%s)", subject, code.Message)
	case message != "":
		return errcode.New(code, "%s: %s", subject, message)
	}
	return fmt.Errorf("%s: %w", subject, err)
}
