package auth

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/auditlog"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/meta"
)

// QuotaKind is what a quota limits, under Kafka's name for it.
type QuotaKind string

const (
	ProducerByteRate QuotaKind = "producer_byte_rate"
	ConsumerByteRate QuotaKind = "consumer_byte_rate"
)

const (
	// quotaWindow is how much unused time a client may make up for in a burst.
	quotaWindow = time.Second
	// maxThrottle bounds one delay, and so the debt that one request can run up.
	maxThrottle = time.Hour
	// maxQuotaAccounts bounds the clients that are metered at once.
	maxQuotaAccounts = 100_000
)

// QuotaName is one part of a quota's entity. The zero value leaves the part out.
type QuotaName struct {
	Name    string `json:"name,omitempty"`
	Default bool   `json:"default,omitempty"` // everyone who is not named, each apart
}

// QuotaEntity is whom a quota applies to.
type QuotaEntity struct {
	User     QuotaName `json:"user"`
	ClientID QuotaName `json:"client_id"`
}

func (e QuotaEntity) String() string {
	var parts []string
	add := func(kind string, part QuotaName) {
		if part.Default {
			parts = append(parts, "any "+kind)
		} else if part.Name != "" {
			parts = append(parts, kind+" "+strconv.Quote(part.Name))
		}
	}
	add("user", e.User)
	add("client id", e.ClientID)
	return strings.Join(parts, " with ")
}

// Quota gives an entity's rates in bytes a second, on each broker.
type Quota struct {
	Entity QuotaEntity           `json:"entity"`
	Rates  map[QuotaKind]float64 `json:"rates"`
}

type quotaIndex struct {
	all      []Quota
	byEntity map[QuotaEntity]Quota
}

func indexQuotas(quotas []Quota, _ bool) *quotaIndex {
	index := &quotaIndex{all: quotas, byEntity: make(map[QuotaEntity]Quota, len(quotas))}
	for _, quota := range quotas {
		index.byEntity[quota.Entity] = quota
	}
	return index
}

// quotaAccount is the clients that share a rate.
type quotaAccount struct {
	kind           QuotaKind
	user, clientID string
}

// Quotas is the cluster's list of quotas, and this broker's metering of them.
type Quotas struct {
	table table[Quota, *quotaIndex]

	mu sync.Mutex
	// paidAt is when each account's rate will have paid for its bytes so far.
	paidAt map[quotaAccount]time.Time
}

// All returns every quota. The caller must not change them.
func (q *Quotas) All() []Quota { return q.table.view().all }

// rateFor finds the most specific quota, in Kafka's order. It returns 0 if there is none.
func (q *Quotas) rateFor(kind QuotaKind, principal, clientID string) (float64, quotaAccount) {
	index := q.table.view()
	if len(index.all) == 0 {
		return 0, quotaAccount{}
	}
	user := strings.TrimPrefix(principal, userPrefix)
	for _, u := range quotaNamesFor(user) {
		for _, c := range quotaNamesFor(clientID) {
			bytesPerSecond, ok := index.byEntity[QuotaEntity{u, c}].Rates[kind]
			if !ok {
				continue
			}
			account := quotaAccount{kind: kind}
			if u != (QuotaName{}) {
				account.user = user
			}
			if c != (QuotaName{}) {
				account.clientID = clientID
			}
			return bytesPerSecond, account
		}
	}
	return 0, quotaAccount{}
}

// quotaNamesFor lists what can stand for a name, most specific first.
func quotaNamesFor(name string) [3]QuotaName {
	return [...]QuotaName{{Name: name, Default: name == ""}, {Default: true}, {}}
}

// Burst returns how many bytes a client may move at once without being throttled.
func (q *Quotas) Burst(kind QuotaKind, principal, clientID string) int {
	if bytesPerSecond, _ := q.rateFor(kind, principal, clientID); bytesPerSecond > 0 {
		return int(min(bytesPerSecond*quotaWindow.Seconds(), math.MaxInt32))
	}
	return math.MaxInt32
}

// Charge meters a client's bytes and returns how long it must now pause.
func (q *Quotas) Charge(kind QuotaKind, principal, clientID string, size int) time.Duration {
	bytesPerSecond, account := q.rateFor(kind, principal, clientID)
	if bytesPerSecond == 0 {
		return 0
	}
	cost := time.Duration(min(float64(size)/bytesPerSecond, maxThrottle.Seconds()) * float64(time.Second))
	now := time.Now()

	q.mu.Lock()
	defer q.mu.Unlock()
	paidAt, known := q.paidAt[account]
	if !known && len(q.paidAt) >= maxQuotaAccounts {
		clear(q.paidAt) // forgives at most one request of each
	}
	debt := min(max(paidAt.Sub(now), -quotaWindow)+cost, maxThrottle)
	q.paidAt[account] = now.Add(debt)
	return max(debt, 0)
}

// QuotaChange sets or removes one of an entity's rates.
type QuotaChange struct {
	Kind   QuotaKind
	Rate   float64
	Remove bool
}

func validateQuota(entity QuotaEntity, changes []QuotaChange) error {
	if entity == (QuotaEntity{}) || !validName(entity.User.Name) || !validName(entity.ClientID.Name) {
		return errcode.New(kerr.InvalidRequest, "a quota needs a user, a client-id or both, each of at most %d bytes of UTF-8", maxNameBytes)
	}
	for i, change := range changes {
		switch {
		case change.Kind != ProducerByteRate && change.Kind != ConsumerByteRate:
			return errcode.New(kerr.InvalidRequest, "Winnow's quotas are %s and %s, not %.50q", ProducerByteRate, ConsumerByteRate, change.Kind)
		case slices.ContainsFunc(changes[:i], func(earlier QuotaChange) bool { return earlier.Kind == change.Kind }):
			return errcode.New(kerr.InvalidRequest, "%s is changed twice in one request", change.Kind)
		case !change.Remove && (change.Rate < 1 || change.Rate > math.MaxInt64 || change.Rate != math.Trunc(change.Rate)):
			return errcode.New(kerr.InvalidRequest, "%s must be a whole number of at least 1", change.Kind)
		}
	}
	return nil
}

// Alter makes all of the changes to one entity's quota, or none.
func (q *Quotas) Alter(ctx context.Context, entity QuotaEntity, changes []QuotaChange, validateOnly bool) error {
	if err := validateQuota(entity, changes); err != nil || validateOnly {
		return err
	}
	key := keyOf(entity)
	err := q.table.metadata.Update(ctx, func(draft *meta.Draft) error {
		current, err := q.table.get(draft, key)
		if err = cmp.Or(err, q.table.checkRoom(draft, key)); err != nil {
			return err
		}
		quota := Quota{Entity: entity, Rates: map[QuotaKind]float64{}}
		maps.Copy(quota.Rates, current.Rates)
		for _, change := range changes {
			if quota.Rates[change.Kind] = change.Rate; change.Remove {
				delete(quota.Rates, change.Kind)
			}
		}
		if len(quota.Rates) == 0 {
			draft.DeleteRecord(q.table.namespace, key)
		} else {
			q.table.put(draft, key, quota)
		}
		return nil
	})
	for _, change := range changes {
		if change.Remove {
			auditlog.Record(ctx, err, "removed a quota", "entity", entity.String(), "quota", string(change.Kind))
		} else {
			auditlog.Record(ctx, err, "set a quota", "entity", entity.String(), "quota", string(change.Kind), "rate", strconv.FormatFloat(change.Rate, 'f', 0, 64))
		}
	}
	return err
}
