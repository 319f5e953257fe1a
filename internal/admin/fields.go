package admin

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/errcode"
)

// fieldErrors is a refusal of one or more fields of a request, or settings.
type fieldErrors map[string]error

func (e fieldErrors) Error() string {
	var messages []string
	for _, err := range e.Unwrap() {
		messages = append(messages, err.Error())
	}
	return strings.Join(messages, "; ")
}

func (e fieldErrors) Unwrap() []error {
	var errs []error
	for _, field := range slices.Sorted(maps.Keys(e)) {
		errs = append(errs, e[field])
	}
	return errs
}

func (e fieldErrors) orNil() error {
	if len(e) == 0 {
		return nil
	}
	return e
}

func invalidField(field, format string, args ...any) error {
	return fieldErrors{field: errcode.New(kerr.InvalidRequest, format, args...)}
}

// FieldErrors returns err's messages by the field or setting that each is
// about. A message about none is under "".
func FieldErrors(err error) map[string]string {
	messages := map[string]string{}
	fields, ok := errors.AsType[fieldErrors](err)
	if !ok && err != nil {
		messages[""] = err.Error()
	}
	for field, cause := range fields {
		messages[field] = cause.Error()
	}
	return messages
}
