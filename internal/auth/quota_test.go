package auth

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

func setQuota(t *testing.T, s *Security, entity QuotaEntity, change QuotaChange) {
	t.Helper()
	change.Kind = ProducerByteRate
	check(t, s.Quotas.Alter(t.Context(), entity, []QuotaChange{change}, false))
}

func TestTheMostSpecificQuotaApplies(t *testing.T) {
	s := start(t)
	user, client, anyone := QuotaName{Name: "ann"}, QuotaName{Name: "app"}, QuotaName{Default: true}
	strongestFirst := []QuotaEntity{
		{user, client}, {user, anyone}, {User: user}, {anyone, client}, {anyone, anyone}, {User: anyone}, {ClientID: client}, {ClientID: anyone},
	}
	for i, entity := range strongestFirst {
		setQuota(t, s, entity, QuotaChange{Rate: float64(100 + i)})
	}
	for i, entity := range strongestFirst {
		if got := s.Quotas.Burst(ProducerByteRate, "User:ann", "app"); got != 100+i {
			t.Errorf("got the rate %d, want that of %+v", got, entity)
		}
		setQuota(t, s, entity, QuotaChange{Remove: true})
	}
	if len(s.Quotas.All()) > 0 || s.Quotas.Charge(ProducerByteRate, "User:ann", "app", 1<<30) > 0 {
		t.Errorf("left: %v", s.Quotas.All())
	}
}

func TestClientsThatShareAQuotaAreHeldToItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t)
		setQuota(t, s, QuotaEntity{User: QuotaName{Default: true}}, QuotaChange{Rate: 1000})
		began := time.Now()
		for i := range 100 {
			time.Sleep(s.Quotas.Charge(ProducerByteRate, "User:ann", fmt.Sprint("app", i), 500))
		}
		if took := time.Since(began); took != 50*time.Second-quotaWindow {
			t.Errorf("50,000 bytes took %v", took)
		}
		if s.Quotas.Charge(ProducerByteRate, "User:bob", "app", 1000) > 0 || s.Quotas.Charge(ConsumerByteRate, "User:ann", "app", 1<<30) > 0 {
			t.Error("another user, or the other direction, was throttled")
		}
		if throttle := s.Quotas.Charge(ProducerByteRate, "User:ann", "app", 1<<30); throttle != time.Hour {
			t.Errorf("the longest throttle is %v", throttle)
		}
	})
}

func TestBadQuotasAreRefused(t *testing.T) {
	s := start(t)
	for _, change := range []QuotaChange{
		{Kind: "request_percentage", Rate: 50}, {Kind: ProducerByteRate}, {Kind: ProducerByteRate, Rate: 1.5},
		{Kind: ProducerByteRate, Rate: math.NaN()}, {Kind: ProducerByteRate, Rate: math.Inf(1)}, {Kind: ConsumerByteRate, Rate: 2},
	} {
		changes := []QuotaChange{{Kind: ConsumerByteRate, Rate: 1}, change}
		if err := s.Quotas.Alter(t.Context(), QuotaEntity{User: QuotaName{Name: "ann"}}, changes, false); !errors.Is(err, kerr.InvalidRequest) {
			t.Errorf("%+v: %v", change, err)
		}
	}
	if len(s.Quotas.All()) > 0 {
		t.Errorf("stored %v", s.Quotas.All())
	}
}
