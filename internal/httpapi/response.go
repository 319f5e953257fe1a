package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/auth"
	"github.com/winnow/winnow/internal/errcode"
)

// Failure is the body of every response with a status of 400 or more.
type Failure struct {
	// Message names the cause, for people.
	Message string `json:"error"`
	// Code is the name of Kafka's error code or, where there is none, of the status.
	Code string `json:"code"`
	// Fields holds a message for each field or setting that was refused.
	Fields map[string]string `json:"fields,omitempty"`
}

// refusal is an error of HTTP itself, which has no Kafka code.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

func refuse(status int, format string, args ...any) error {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// Status returns the HTTP status that stands for an error.
func Status(err error) int {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.status
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge
	}
	kind := errcode.Kind(err)
	switch kind {
	case nil:
		return http.StatusOK
	case kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.GroupIDNotFound, kerr.ResourceNotFound:
		return http.StatusNotFound
	case kerr.TopicAlreadyExists:
		return http.StatusConflict
	case kerr.MessageTooLarge, kerr.RecordListTooLarge:
		return http.StatusRequestEntityTooLarge
	case kerr.UnknownServerError, kerr.CorruptMessage:
		return http.StatusInternalServerError
	}
	switch {
	case auth.Denied(err):
		return http.StatusForbidden
	case kind.Retriable:
		return http.StatusServiceUnavailable
	}
	return http.StatusBadRequest
}

func writeError(w http.ResponseWriter, err error) {
	status := Status(err)
	failure := Failure{Message: err.Error(), Code: errcode.Kind(err).Message, Fields: admin.FieldErrors(err)}
	delete(failure.Fields, "")
	if errcode.Kind(err) == kerr.UnknownServerError && status != http.StatusInternalServerError {
		failure.Code = strings.ToUpper(strings.ReplaceAll(http.StatusText(status), " ", "_"))
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		failure.Message = fmt.Sprintf("the request's body is larger than %d MiB", tooLarge.Limit>>20)
	}
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Basic realm="Winnow", charset="UTF-8"`)
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, status, failure)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // A client that has left needs no answer.
}
