package meta

// NoNode stands where no broker does: as the leader of an offline partition,
// and as the owner of the cluster's default settings.
const NoNode int32 = -1

// BrokerState is the stage of a broker's session.
type BrokerState string

const (
	// Down brokers have no session.
	Down BrokerState = ""
	// Joining brokers are giving up the roles of their previous session.
	Joining BrokerState = "joining"
	// Active brokers may lead and enter in-sync sets.
	Active BrokerState = "active"
	// Stopping brokers still serve, but take no new roles.
	Stopping BrokerState = "stopping"
)

func (s BrokerState) String() string {
	if s == Down {
		return "down"
	}
	return string(s)
}

// Listener is an address that a broker advertises.
type Listener struct {
	Name string `json:"name"`
	Host string `json:"host"`
	Port int32  `json:"port"`
	// Protocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.
	Protocol string `json:"protocol"`
}

// Broker is a broker's latest registration, which outlives its session.
type Broker struct {
	ID int32 `json:"-"`
	// Epoch is higher than that of every earlier registration of any broker.
	Epoch       int64      `json:"epoch"`
	Listeners   []Listener `json:"listeners"`
	Rack        string     `json:"rack,omitempty"`
	HTTPAddress string     `json:"http_address,omitempty"`
	DirectoryID string     `json:"directory_id"`
	// Incarnation is drawn afresh by each process.
	Incarnation string `json:"incarnation"`
	// Unclean means that the stop before this registration was not clean.
	Unclean bool `json:"unclean,omitempty"`

	State BrokerState `json:"-"`
	// Lease keeps the session alive.
	Lease LeaseID `json:"-"`

	sessionRevision Revision
}

// Live reports whether the broker serves clients. A nil broker does not.
func (b *Broker) Live() bool { return b != nil && (b.State == Active || b.State == Stopping) }

// Listener finds an advertised address by its listener's name.
func (b *Broker) Listener(name string) (Listener, bool) {
	for _, l := range b.Listeners {
		if l.Name == name {
			return l, true
		}
	}
	return Listener{}, false
}
