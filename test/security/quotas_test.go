package security

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/batch"
	"github.com/winnow/winnow/test/harness"
)

func TestQuotasThrottleTheirUserOnly(t *testing.T) {
	t.Parallel()
	node := startWithACLs(t)
	topicID := ensureProtected(t, node)
	setRights(t, node, everyRight)
	const rate = 1000
	altered, err := node.Admin().AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("ann")}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: rate}, {Key: "consumer_byte_rate", Value: rate}},
	}})
	harness.Check(t, err)
	harness.Check(t, altered[0].Err)
	node.Restart()

	described, err := node.Admin().DescribeClientQuotas(t.Context(), true, []kadm.DescribeClientQuotaComponent{{Type: "user", MatchType: kmsg.QuotasMatchTypeAny}})
	if harness.Check(t, err); len(described) != 1 || len(described[0].Values) != 2 || described[0].Entity.String() != "{user=ann}" {
		t.Errorf("described %v", described)
	}

	var records batch.Builder
	records.Add(time.Now().UnixMilli(), nil, make([]byte, 100*rate))
	produce, fetch := sampleRequest(kmsg.Produce, 12, topicID).(*kmsg.ProduceRequest), sampleRequest(kmsg.Fetch, 12, topicID)
	produce.TransactionID, produce.Topics[0].Partitions[0].Records = nil, records.Build()
	for _, req := range []kmsg.Request{produce, fetch} {
		// A hundred seconds' worth, less the second that a client may burst.
		for user, wantSeconds := range map[string]int32{"ann": 99, "admin": 0} {
			resp := logIn(t, node, user).Call(req)
			harness.Check(t, errors.Join(errorsIn(resp)...))
			if throttleMs, _ := resp.(kmsg.ThrottleResponse).Throttle(); throttleMs/1000 != wantSeconds {
				t.Errorf("%s by %s: throttled for %d ms", kmsg.NameForKey(req.Key()), user, throttleMs)
			}
		}
	}
}
