package auth

import (
	"context"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/controller/controllertest"
	"github.com/winnow/winnow/internal/meta"
)

// oneDraft makes every change in the same draft, which is far quicker to fill than a store.
type oneDraft struct {
	Metadata
	draft *meta.Draft
}

func (m oneDraft) Update(_ context.Context, change func(*meta.Draft) error) error {
	return change(m.draft)
}

func TestAFullTableTakesChangesButNoFurtherRows(t *testing.T) {
	store := controllertest.Start(t, nil)
	metadata := oneDraft{store, meta.NewDraft(store.Image(), math.MaxInt)}
	s := startOn(t, metadata, authorizerOn)
	for namespace, set := range map[string]func(name string) error{
		"acls": func(name string) error {
			return s.ACLs.Create(t.Context(), []ACL{parseACL(t, "allow User:"+name+" read topic a")})[0]
		},
		"users": func(name string) error {
			change := ScramChange{Mechanism: ScramSHA256, Iterations: minScramIterations, Salt: []byte("s"), SaltedPassword: []byte("p")}
			return s.Users.Alter(t.Context(), name, []ScramChange{change})
		},
		"quotas": func(name string) error {
			return s.Quotas.Alter(t.Context(), QuotaEntity{User: QuotaName{Name: name}}, []QuotaChange{{Kind: ProducerByteRate, Rate: 1}}, false)
		},
	} {
		for i := range maxRows - 1 {
			metadata.draft.PutRecord(namespace, fmt.Sprintf("%06d", i), nil)
		}
		check(t, errors.Join(set("last"), set("last")))
		if err := set("further"); !errors.Is(err, kerr.PolicyViolation) {
			t.Errorf("%s: %v", namespace, err)
		}
	}
}
