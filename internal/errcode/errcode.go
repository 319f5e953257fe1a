// Package errcode ties a Kafka error code to a message that names the cause.
//
// Every layer refuses a request with New, and the protocol front ends turn any
// error into a reply with Of and Message, so codes are mapped in one place.
package errcode

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/twmb/franz-go/pkg/kerr"
)

type coded struct {
	code  *kerr.Error
	cause error
}

func (e *coded) Error() string { return e.cause.Error() }

// Unwrap puts the code first, so that the outermost code is the one reported.
func (e *coded) Unwrap() []error { return []error{e.code, e.cause} }

// New returns an error with the formatted message that matches code under
// errors.Is. The format may wrap a cause with %w. Clients and logs see the
// message, so it must never hold a record's key or value.
func New(code *kerr.Error, format string, args ...any) error {
	return &coded{code: code, cause: fmt.Errorf(format, args...)}
}

// Kind returns the Kafka error that stands for err, or nil for nil.
func Kind(err error) *kerr.Error {
	if err == nil {
		return nil
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return kerr.RequestTimedOut
	}
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return kerr.KafkaStorageError
	}
	return kerr.UnknownServerError
}

// Of returns the code to send for err: 0 for nil.
func Of(err error) int16 {
	if err == nil {
		return 0
	}
	return Kind(err).Code
}

// Message returns the text for a response's nullable error message field.
func Message(err error) *string {
	if err == nil {
		return nil
	}
	return new(err.Error())
}

// FromResponse rebuilds the error behind a response's code and message.
func FromResponse(code int16, message *string) error {
	if code == 0 {
		return nil
	}
	kind := kerr.TypedErrorForCode(code)
	if message == nil || *message == "" {
		return kind
	}
	return New(kind, "%s", *message)
}
