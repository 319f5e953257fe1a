package kafkaapi

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/auth"
)

// caller is who sent a request.
type caller struct {
	auth.Identity
	ClientID string
	// Listener names the endpoints that this client can reach on other brokers.
	Listener string

	requestBytes int
	rationed     bool
	authorizer   *auth.Authorizer
}

// allowed is for filtering listings; it logs nothing.
func (c *caller) allowed(op auth.Operation, r auth.Resource) bool {
	return c.authorizer.Allowed(c.Identity, op, r)
}

// check returns the refusal that Kafka gives for r's type, or nil.
func (c *caller) check(op auth.Operation, r auth.Resource) error {
	return c.authorizer.Check(c.Identity, op, r)
}

func (c *caller) allowedOnAny(op auth.Operation, resourceType kmsg.ACLResourceType) bool {
	return c.authorizer.AllowedOnAny(c.Identity, op, resourceType)
}

// operations returns the value for a response's AuthorizedOperations.
func (c *caller) operations(r auth.Resource) int32 {
	return c.authorizer.Operations(c.Identity, r)
}
