package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/winnow/winnow/internal/config"
)

// Options configures a Security.
type Options struct {
	Static config.Values
	Logger *slog.Logger
	// Clustered says that this node has peers, so it must be able to log in to them.
	Clustered bool
}

// Security is a node's whole security set-up. Its TLS side works at once;
// the rest, once UseMetadata has returned.
type Security struct {
	Authorizer *Authorizer // nil while ACLs are off
	ACLs       *ACLs
	Users      *Users
	Quotas     *Quotas
	// Peer is how this broker calls others on the inter-broker listener.
	Peer *Client
	// Clustered is false for a single node, which no broker ever calls.
	Clustered bool

	settings     config.Layers
	log          *slog.Logger
	warnings     *rate.Limiter
	scramUsers   *scramUsers
	initialUsers []initialUser
	listeners    map[string]securedListener
	http         httpLogin
}

type securedListener struct {
	Access
	source *tlsSource // nil for plain text
}

// newWarningLimiter keeps clients from flooding the log.
func newWarningLimiter() *rate.Limiter { return rate.NewLimiter(1, 20) }

// New reads the security settings, and refuses any that it cannot honour.
func New(opts Options) (*Security, error) {
	s := &Security{
		ACLs:      &ACLs{table[aclRow, *aclIndex]{namespace: aclNamespace, log: opts.Logger, build: indexACLRows}},
		Users:     &Users{table[userRow, map[string]userRow]{namespace: userNamespace, log: opts.Logger, build: indexUserRows}},
		Quotas:    &Quotas{table: table[Quota, *quotaIndex]{namespace: quotaNamespace, log: opts.Logger, build: indexQuotas}, paidAt: map[quotaAccount]time.Time{}},
		Peer:      &Client{},
		Clustered: opts.Clustered,
		settings:  config.Layers{Static: opts.Static},
		log:       opts.Logger,
		warnings:  newWarningLimiter(),
		listeners: map[string]securedListener{},
	}
	s.scramUsers = &scramUsers{lookup: s.Users.lookup, decoyKey: []byte(rand.Text())}
	endpoints, err := s.settings.Endpoints()
	if err != nil {
		return nil, err
	}
	if s.initialUsers, err = parseInitialUsers(config.InitialScramUsers.In(s.settings)); err != nil {
		return nil, fmt.Errorf("%s: %w", config.InitialScramUsers.Name, err)
	}
	if err := s.secureListeners(endpoints); err != nil {
		return nil, err
	}
	if err := s.readPeerLogin(endpoints.InterBroker); err != nil && opts.Clustered {
		return nil, fmt.Errorf("brokers cannot log in to each other on the listener %s: %w", endpoints.InterBroker, err)
	}
	s.warnOfIdleSettings(endpoints)
	s.http = s.httpLoginFor(endpoints)
	s.Authorizer, err = s.newAuthorizer()
	return s, err
}

// warnOfIdleSettings points out what looks like protection and gives none.
// Kafka starts with such a file, so Winnow does too.
func (s *Security) warnOfIdleSettings(endpoints config.Endpoints) {
	listeners := append([]string{"ETCD"}, config.ControllerListenerNames.In(s.settings)...)
	for _, listener := range append(slices.Clone(endpoints.Brokers), endpoints.HTTP) {
		listeners = append(listeners, listener.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(s.settings.Static)) {
		if strings.HasPrefix(name, "listener.name.") && !slices.ContainsFunc(listeners, func(listener string) bool {
			return strings.HasPrefix(name, listenerPrefix(listener))
		}) {
			s.log.Warn("ignoring a security setting that names no listener of this node", "setting", name)
		}
	}
	if config.SuperUsers.In(s.settings) != "" && config.AuthorizerClass.In(s.settings) == "" {
		s.log.Warn("super.users is set, but everyone has all rights until authorizer.class.name turns ACLs on")
	}
}

// UseMetadata connects the ACLs, users and quotas to where they are kept, and
// creates the initial users. It must return before any client is served.
func (s *Security) UseMetadata(ctx context.Context, metadata Metadata) error {
	s.ACLs.table.metadata, s.Users.table.metadata, s.Quotas.table.metadata = metadata, metadata, metadata
	if count := len(metadata.Image().Records(aclNamespace)); count > 0 && s.Authorizer == nil {
		s.log.Warn("the cluster has ACLs, but everyone has all rights until authorizer.class.name turns them on", "acls", count)
	}
	for _, user := range s.initialUsers {
		if err := s.Users.seed(ctx, user); err != nil {
			return fmt.Errorf("create the user %q: %w", user.name, err)
		}
	}
	return nil
}

// Access returns how clients of the named listener prove who they are.
func (s *Security) Access(listener string) Access { return s.listeners[listener].Access }

// ServerTLS returns a listener's TLS configuration, which follows its files as
// they change, or nil for plain text.
func (s *Security) ServerTLS(listener string) *tls.Config { return s.listeners[listener].TLS }

func (s *Security) newAuthorizer() (*Authorizer, error) {
	if config.AuthorizerClass.In(s.settings) == "" {
		return nil, nil
	}
	superUsers, err := superUsersOf(s.settings)
	return &Authorizer{
		superUsers:       superUsers,
		allowUnprotected: config.AllowEveryoneIfNoACL.In(s.settings),
		acls:             s.ACLs.table.view,
		onRefusal: func(who Identity, op Operation, r Resource) {
			if s.warnings.Allow() {
				s.log.Info("refused a request", "principal", who.Principal, "client", who.Host, "operation", op.String(), "resource", r.String())
			}
		},
	}, err
}

func superUsersOf(settings config.Layers) (principals []string, err error) {
	for principal := range strings.SplitSeq(config.SuperUsers.In(settings), ";") {
		if principal = strings.TrimSpace(principal); principal == "" {
			continue
		}
		if !strings.HasPrefix(principal, userPrefix) || strings.Contains(principal, ","+userPrefix) {
			return nil, fmt.Errorf("super.users: %.200q is not like User:alice; separate several with semicolons", principal)
		}
		principals = append(principals, principal)
	}
	return principals, nil
}

// readPeerLogin finds this broker's own credentials.
func (s *Security) readPeerLogin(listener string) error {
	secured := s.listeners[listener]
	s.Peer.tls = secured.source
	if secured.SASL == nil {
		return nil
	}
	mechanism := cmp.Or(config.InterBrokerMechanism.In(s.settings), secured.SASL.Mechanisms[0])
	if !slices.Contains(secured.SASL.Mechanisms, mechanism) {
		return fmt.Errorf("%s names %s, which sasl.enabled.mechanisms does not", config.InterBrokerMechanism.Name, mechanism)
	}
	if err := s.Peer.readLogin(s.settings.ForListener(listener, mechanism), mechanism); err != nil {
		return err
	}
	if mechanism != mechanismPlain {
		// Kafka's storage tool would have created this user; Winnow has no format step.
		s.initialUsers = append(s.initialUsers, initialUser{scramUser{s.Peer.user, scramMechanismNamed(mechanism)}, s.Peer.password})
	}
	secured.SASL.brokerPrincipal = userPrefix + s.Peer.user
	return nil
}
