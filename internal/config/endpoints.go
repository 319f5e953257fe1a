package config

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Protocol is a listener's security protocol.
type Protocol string

// The security protocols.
const (
	Plaintext     Protocol = "PLAINTEXT"
	SSL           Protocol = "SSL"
	SASLPlaintext Protocol = "SASL_PLAINTEXT"
	SASLSSL       Protocol = "SASL_SSL"
)

// TLS reports whether connections are encrypted.
func (p Protocol) TLS() bool { return p == SSL || p == SASLSSL }

// SASL reports whether clients must log in.
func (p Protocol) SASL() bool { return p == SASLPlaintext || p == SASLSSL }

// Address is a host and a port. An empty host is every interface; port 0 is
// whichever port the listener gets.
type Address struct {
	Host string
	Port int
}

// ParseAddress reads host:port.
func ParseAddress(text string) (Address, error) {
	host, portText, err := net.SplitHostPort(text)
	if err != nil {
		return Address{}, fmt.Errorf("%q is not host:port", text)
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return Address{}, fmt.Errorf("%q has no port from 0 to 65535", text)
	}
	return Address{host, int(port)}, nil
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) }

// Loopback reports whether only this machine can reach the address.
func (a Address) Loopback() bool {
	ip, err := netip.ParseAddr(a.Host)
	return strings.EqualFold(a.Host, "localhost") || (err == nil && ip.IsLoopback())
}

// Wildcard reports whether the address names every interface, and so no host.
func (a Address) Wildcard() bool {
	ip, err := netip.ParseAddr(a.Host)
	return a.Host == "" || (err == nil && ip.IsUnspecified())
}

// Listener is one entry of the listeners setting.
type Listener struct {
	// Name is in upper case.
	Name     string
	Protocol Protocol
	Bind     Address
	// Advertised is Bind unless advertised.listeners names another address.
	Advertised Address
}

// Endpoints is everything that a node listens on.
type Endpoints struct {
	// Brokers speak Kafka's protocol.
	Brokers []Listener
	// Controllers are those named in controller.listener.names.
	Controllers []Listener
	// InterBroker is the name of the one of Brokers that peers call.
	InterBroker string
	// HTTP has protocol SSL for https, and Plaintext for http.
	HTTP Listener
	// HTTPAdvertisedProtocol differs from HTTP's behind a proxy that ends TLS.
	HTTPAdvertisedProtocol Protocol
}

// Endpoints reads the listener settings and checks that they agree.
func (l Layers) Endpoints() (Endpoints, error) {
	var e Endpoints
	all, err := l.kafkaListeners()
	if err != nil {
		return e, err
	}
	for _, listener := range all {
		if l.isControllerListener(listener.Name) {
			e.Controllers = append(e.Controllers, listener)
		} else {
			e.Brokers = append(e.Brokers, listener)
		}
	}
	if slices.Contains(ProcessRoles.In(l), "broker") {
		if e.InterBroker, err = l.interBrokerName(e.Brokers); err != nil {
			return e, err
		}
	}
	e.HTTP, e.HTTPAdvertisedProtocol, err = l.httpListener()
	return e, err
}

func (l Layers) isControllerListener(name string) bool {
	return slices.ContainsFunc(ControllerListenerNames.In(l), func(n string) bool { return strings.EqualFold(n, name) })
}

func (l Layers) kafkaListeners() ([]Listener, error) {
	listeners, err := parseListeners(Listeners, l)
	if err != nil {
		return nil, err
	}
	for i := range listeners {
		if listeners[i].Protocol, err = l.ListenerProtocol(listeners[i].Name); err != nil {
			return nil, err
		}
	}
	advertised, err := parseListeners(AdvertisedListeners, l)
	if err != nil {
		return nil, err
	}
	for _, a := range advertised {
		i := indexOfListener(listeners, a.Name)
		switch {
		case i < 0:
			return nil, fmt.Errorf("advertised.listeners names %s, which is not in listeners", a.Name)
		case a.Bind.Host != "" && a.Bind.Wildcard():
			return nil, fmt.Errorf("advertised.listeners gives %s for %s; clients need a host that they can reach", a.Bind.Host, a.Name)
		}
		listeners[i].Advertised = a.Bind
	}
	return listeners, nil
}

func parseListeners(key Key[[]string], l Layers) ([]Listener, error) {
	var listeners []Listener
	for _, item := range key.In(l) {
		if item == "" {
			continue
		}
		name, hostPort, ok := strings.Cut(item, "://")
		if !ok || name == "" {
			return nil, fmt.Errorf("%s: %q is not NAME://host:port, such as PLAINTEXT://127.0.0.1:9092", key.Name, item)
		}
		address, err := ParseAddress(hostPort)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key.Name, err)
		}
		if name = strings.ToUpper(name); indexOfListener(listeners, name) >= 0 {
			return nil, fmt.Errorf("%s names %s twice", key.Name, name)
		}
		listeners = append(listeners, Listener{Name: name, Bind: address, Advertised: address})
	}
	return listeners, nil
}

func indexOfListener(listeners []Listener, name string) int {
	return slices.IndexFunc(listeners, func(l Listener) bool { return strings.EqualFold(l.Name, name) })
}

// ListenerProtocol looks a listener up in listener.security.protocol.map. While
// that is not set, a controller listener is plain text, as in Kafka.
func (l Layers) ListenerProtocol(name string) (Protocol, error) {
	for pair := range strings.SplitSeq(strings.ToUpper(ListenerProtocols.In(l)), ",") {
		listener, protocol, _ := strings.Cut(pair, ":")
		if !strings.EqualFold(strings.TrimSpace(listener), name) {
			continue
		}
		protocol = strings.TrimSpace(protocol)
		if err := InterBrokerProtocol.checkChoices(protocol); err != nil {
			return "", fmt.Errorf("listener.security.protocol.map: for %s, %w", name, err)
		}
		return Protocol(protocol), nil
	}
	if l.isControllerListener(name) && !ListenerProtocols.SetIn(l) {
		return Plaintext, nil
	}
	return "", fmt.Errorf("listener.security.protocol.map gives no protocol for the listener %s", name)
}

func (l Layers) interBrokerName(brokers []Listener) (string, error) {
	if len(brokers) == 0 {
		return "", fmt.Errorf("listeners has none for clients; add one, such as %s", Listeners.Default)
	}
	key := InterBrokerListenerName
	if !key.SetIn(l) {
		key = InterBrokerProtocol
	}
	if i := indexOfListener(brokers, key.In(l)); i >= 0 {
		return brokers[i].Name, nil
	}
	if key.SetIn(l) {
		return "", fmt.Errorf("%s names %s, which is not among the listeners for clients", key.Name, key.In(l))
	}
	return brokers[0].Name, nil
}

func (l Layers) httpListener() (listener Listener, advertised Protocol, err error) {
	listener.Name = "HTTP"
	listener.Protocol, listener.Bind, err = parseHTTPAddress(HTTPListener, l, Plaintext)
	if err != nil || !HTTPAdvertisedAddress.SetIn(l) {
		listener.Advertised = listener.Bind
		return listener, listener.Protocol, err
	}
	advertised, listener.Advertised, err = parseHTTPAddress(HTTPAdvertisedAddress, l, listener.Protocol)
	return listener, advertised, err
}

// parseHTTPAddress returns protocol unless the address names one.
func parseHTTPAddress(key Key[string], l Layers, protocol Protocol) (Protocol, Address, error) {
	text := strings.ToLower(key.In(l))
	if rest, ok := strings.CutPrefix(text, "https://"); ok {
		text, protocol = rest, SSL
	} else if rest, ok := strings.CutPrefix(text, "http://"); ok {
		text, protocol = rest, Plaintext
	}
	address, err := ParseAddress(strings.TrimSuffix(text, "/"))
	if err != nil {
		return "", Address{}, fmt.Errorf("%s: %w", key.Name, err)
	}
	return protocol, address, nil
}
