package peer

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/winnow/winnow/internal/errcode"
)

// maxBodyBytes limits a call's argument and its result.
const maxBodyBytes = 64 << 20

type method func(ctx context.Context, argument json.RawMessage) (any, error)

// call and answer are the payloads of Kafka's Envelope request and response.
// Brokers of different releases exchange them, so fields may only be added.
type call struct {
	Method    string          `json:"method"`
	TimeoutMs int64           `json:"timeout_ms"`
	Argument  json.RawMessage `json:"argument"`
}

type answer struct {
	Code    int16           `json:"code,omitempty"`
	Message *string         `json:"message,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
}

// Handle registers a method that other brokers, and this one, can Call.
func Handle[In, Out any](p *Pool, name string, fn func(context.Context, In) (Out, error)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.methods[name] = func(ctx context.Context, argument json.RawMessage) (any, error) {
		var in In
		if json.Unmarshal(argument, &in) != nil {
			// The decoder's message may quote the argument, which may hold a key.
			return nil, errcode.New(kerr.InvalidRequest, "the argument of %s is malformed", name)
		}
		return fn(ctx, in)
	}
}

// Call runs a method on node and decodes its result into out, unless that is
// nil. The method's error keeps its code and message, and ctx's deadline
// travels with the call. A call to this broker does not touch the network.
func (p *Pool) Call(ctx context.Context, node int32, name string, in, out any) error {
	argument, err := encodeBody(name, in)
	if err != nil {
		return err
	}
	var result json.RawMessage
	if node == p.opts.NodeID {
		result, err = p.run(ctx, name, argument)
	} else {
		result, err = p.send(ctx, node, name, argument)
	}
	if err != nil || out == nil {
		return err
	}
	if json.Unmarshal(result, out) != nil {
		return fmt.Errorf("broker %d gave a malformed result for %s", node, name)
	}
	return nil
}

func (p *Pool) send(ctx context.Context, node int32, name string, argument json.RawMessage) (json.RawMessage, error) {
	timeout := defaultTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
	}
	payload, err := json.Marshal(call{Method: name, TimeoutMs: timeout.Milliseconds() + 1, Argument: argument})
	if err != nil {
		return nil, err
	}
	resp, err := p.Request(ctx, node, &kmsg.EnvelopeRequest{RequestData: payload})
	if err != nil {
		return nil, err
	}
	envelope := resp.(*kmsg.EnvelopeResponse)
	if code := kerr.TypedErrorForCode(envelope.ErrorCode); code != nil {
		return nil, errcode.New(code, "broker %d refused %s: %s", node, name, code.Message)
	}
	var a answer
	if json.Unmarshal(envelope.ResponseData, &a) != nil {
		return nil, fmt.Errorf("broker %d gave a malformed answer to %s", node, name)
	}
	return a.Result, errcode.FromResponse(a.Code, a.Message)
}

// Serve answers another broker's Call. The caller has checked that the request
// comes from a broker.
func (p *Pool) Serve(ctx context.Context, req *kmsg.EnvelopeRequest) *kmsg.EnvelopeResponse {
	resp := req.ResponseKind().(*kmsg.EnvelopeResponse)
	var c call
	if json.Unmarshal(req.RequestData, &c) != nil {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return resp
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(c.TimeoutMs)*time.Millisecond)
	defer cancel()
	result, err := p.run(ctx, c.Method, c.Argument)
	resp.ResponseData, err = json.Marshal(answer{Code: errcode.Of(err), Message: errcode.Message(err), Result: result})
	resp.ErrorCode = errcode.Of(err)
	return resp
}

func (p *Pool) run(ctx context.Context, name string, argument json.RawMessage) (json.RawMessage, error) {
	p.mu.Lock()
	fn := p.methods[name]
	p.mu.Unlock()
	if fn == nil {
		return nil, errcode.New(kerr.UnsupportedVersion, "broker %d has no method %q", p.opts.NodeID, name)
	}
	out, err := fn(ctx, argument)
	if err != nil {
		return nil, err
	}
	return encodeBody(name, out)
}

func encodeBody(name string, value any) (json.RawMessage, error) {
	body, err := json.Marshal(value)
	if err != nil {
		return nil, fmt.Errorf("encode for %s: %w", name, err)
	}
	if len(body) > maxBodyBytes {
		return nil, errcode.New(kerr.MessageTooLarge, "%s needs %d bytes between brokers, over the limit of %d",
			name, len(body), maxBodyBytes)
	}
	return body, nil
}
