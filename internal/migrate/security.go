package migrate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/words"
)

// security is who may log in to a Kafka cluster, and what they may do there.
type security struct {
	acls   map[[16]byte]auth.ACL // by Kafka's id
	users  map[string]map[auth.ScramMechanism]auth.ScramCredential
	quotas map[kafkaQuota]float64

	hadDelegationTokens bool
}

// kafkaQuota names one limit on one entity.
type kafkaQuota struct {
	entity auth.QuotaEntity
	// otherEntity holds the parts that Winnow's quotas lack, such as an IP address.
	otherEntity string
	kind        auth.QuotaKind
}

func newSecurity() security {
	return security{
		acls:   map[[16]byte]auth.ACL{},
		users:  map[string]map[auth.ScramMechanism]auth.ScramCredential{},
		quotas: map[kafkaQuota]float64{},
	}
}

func (s *security) addACL(r *kbin.Reader, _ uint32) error {
	id := r.Uuid()
	s.acls[id] = auth.ACL{
		Resource:   auth.Resource{Type: kmsg.ACLResourceType(r.Int8()), Name: r.CompactString()},
		Pattern:    kmsg.ACLResourcePatternType(r.Int8()),
		Principal:  r.CompactString(),
		Host:       r.CompactString(),
		Operation:  auth.Operation(r.Int8()),
		Permission: kmsg.ACLPermissionType(r.Int8()),
	}
	return nil
}

func (s *security) removeACL(r *kbin.Reader, _ uint32) error {
	delete(s.acls, r.Uuid())
	return nil
}

func (s *security) setScramCredential(r *kbin.Reader, _ uint32) error {
	name, mechanism := r.CompactString(), auth.ScramMechanism(r.Int8())
	if s.users[name] == nil {
		s.users[name] = map[auth.ScramMechanism]auth.ScramCredential{}
	}
	// The reader's bytes are valid only during this call.
	s.users[name][mechanism] = auth.ScramCredential{
		Salt:       slices.Clone(r.CompactBytes()),
		StoredKey:  slices.Clone(r.CompactBytes()),
		ServerKey:  slices.Clone(r.CompactBytes()),
		Iterations: r.Int32(),
	}
	return nil
}

func (s *security) removeScramCredential(r *kbin.Reader, _ uint32) error {
	name, mechanism := r.CompactString(), auth.ScramMechanism(r.Int8())
	delete(s.users[name], mechanism)
	if len(s.users[name]) == 0 {
		delete(s.users, name)
	}
	return nil
}

func (s *security) setQuota(r *kbin.Reader, _ uint32) error {
	var quota kafkaQuota
	for n := r.CompactArrayLen(); n > 0 && r.Ok(); n-- {
		kind, name := r.CompactString(), r.CompactNullableString()
		eachTag(r, func(uint32, *kbin.Reader) {})
		part := auth.QuotaName{Default: true}
		if name != nil {
			part = auth.QuotaName{Name: *name}
		}
		named := part != auth.QuotaName{}
		switch {
		case kind == "user" && named:
			quota.entity.User = part
		case kind == "client-id" && named:
			quota.entity.ClientID = part
		default:
			quota.otherEntity += fmt.Sprint(kind, part)
		}
	}
	quota.kind = auth.QuotaKind(r.CompactString())
	s.quotas[quota] = r.Float64()
	if remove := r.Bool(); remove {
		delete(s.quotas, quota)
	}
	return nil
}

func (s *security) addDelegationToken(*kbin.Reader, uint32) error {
	s.hadDelegationTokens = true
	return nil
}

// planSecurity returns what is carried over, and notes it and the rest.
func (im *importer) planSecurity(m *metadata) (auth.Imported, error) {
	distinctACLs := map[auth.ACL]bool{}
	for _, acl := range m.acls {
		distinctACLs[acl] = true
	}
	imported := auth.Imported{ACLs: slices.Collect(maps.Keys(distinctACLs)), Users: m.users, Quotas: im.usableQuotas(m)}
	if err := imported.Check(); err != nil {
		return auth.Imported{}, err
	}

	result := &im.result
	result.ACLs, result.ScramUsers, result.Quotas = len(imported.ACLs), len(imported.Users), len(imported.Quotas)
	if result.ACLs+result.ScramUsers+result.Quotas > 0 {
		im.notef("Carried over: %s, %s and %s. Logins and ACLs apply only if Winnow is served with Kafka's security settings.",
			words.Count(result.ACLs, "ACL"), words.Count(result.ScramUsers, "SCRAM user"), words.Count(result.Quotas, "quota"))
	}
	if m.hadDelegationTokens {
		im.notef("Delegation tokens are left out: Winnow does not have them.")
	}
	return imported, nil
}

func (im *importer) usableQuotas(m *metadata) []auth.Quota {
	byEntity := map[auth.QuotaEntity]auth.Quota{}
	leftOut := map[string]bool{}
	for quota, rate := range m.quotas {
		if quota.otherEntity != "" || quota.kind != auth.ProducerByteRate && quota.kind != auth.ConsumerByteRate {
			leftOut[string(quota.kind)] = true
			continue
		}
		if byEntity[quota.entity].Rates == nil {
			byEntity[quota.entity] = auth.Quota{Entity: quota.entity, Rates: map[auth.QuotaKind]float64{}}
		}
		byEntity[quota.entity].Rates[quota.kind] = rate
	}
	if len(leftOut) > 0 {
		im.notef("Quotas on %s are left out: Winnow limits only the bytes of users and client ids.",
			strings.Join(slices.Sorted(maps.Keys(leftOut)), ", "))
	}
	return slices.Collect(maps.Values(byEntity))
}
