package console

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/winnow/winnow/internal/admin"
	"github.com/winnow/winnow/internal/errcode"
	"github.com/winnow/winnow/internal/httpapi"
)

// form is what the user typed and what is wrong with it, so that a page shown
// again keeps the former and puts the latter beside its field.
type form struct {
	values url.Values
	// errors is keyed by field; "" is about the form as a whole.
	errors map[string]string
	status int
	// Token is for the page that is about to be shown: see tokenField.
	Token string
}

// readForm takes a POST's fields from its body alone, and a GET's from its URL.
func readForm(r *http.Request) (*form, error) {
	f := &form{values: r.URL.Query(), errors: map[string]string{}, status: http.StatusOK, Token: rand.Text()}
	if r.Method != http.MethodPost {
		return f, nil
	}
	if err := r.ParseForm(); err != nil {
		if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
			return f, errcode.New(kerr.MessageTooLarge, "the form is larger than %d bytes; use the command line for this much", tooLarge.Limit)
		}
		switch httpapi.Status(err) {
		case http.StatusRequestEntityTooLarge:
			return f, errcode.New(kerr.MessageTooLarge, "%w; use the command line for this much", err)
		case http.StatusServiceUnavailable:
			return f, err
		}
		return f, errcode.New(kerr.InvalidRequest, "the form could not be read")
	}
	f.values = r.PostForm
	return f, nil
}

// Value returns a field exactly as it was typed.
func (f *form) Value(name string) string { return f.values.Get(name) }

// Problem returns what is wrong with a field, or "".
func (f *form) Problem(name string) string { return f.errors[name] }

// Failed reports whether anything is wrong.
func (f *form) Failed() bool { return len(f.errors) > 0 }

func (f *form) text(name string) string { return strings.TrimSpace(f.Value(name)) }

func (f *form) reject(name, format string, args ...any) {
	f.errors[name] = fmt.Sprintf(format, args...)
	f.status = http.StatusBadRequest
}

// blame files err's causes under their fields, and any other under fallback.
// It reports whether there was an error.
func (f *form) blame(fallback string, err error) bool {
	if err == nil {
		return false
	}
	for name, message := range admin.FieldErrors(err) {
		if !f.values.Has(name) {
			name = fallback
		}
		f.errors[name] = strings.TrimSpace(f.errors[name] + " " + message)
	}
	f.status = httpapi.Status(err)
	return true
}

// number reads a whole number from least to most; an empty field gives absent.
func (f *form) number(name string, least, most, absent int64) int64 {
	if f.text(name) == "" {
		return absent
	}
	n, err := strconv.ParseInt(f.text(name), 10, 64)
	if err != nil || n < least || n > most {
		f.reject(name, "Give a whole number from %s to %s.", count(least), count(most))
		return absent
	}
	return n
}

// confirmed reports whether a field holds the name that a destructive action asks for.
func (f *form) confirmed(name, want string) bool {
	if f.text(name) != want {
		f.reject(name, "Type “%s” to confirm. Nothing was changed.", want)
	}
	return f.text(name) == want
}

// unconfirm empties the fields that confirm an action, for a page that now shows something else.
func (f *form) unconfirm(names ...string) {
	for _, name := range names {
		f.values.Del(name)
	}
}

// field is what the "field" template draws.
type field struct {
	Name, Label, Hint, Value, Problem string
}

// Field describes an input for the "field" and "textarea" templates.
func (f *form) Field(name, label, hint string) field {
	return field{Name: name, Label: label, Hint: hint, Value: f.Value(name), Problem: f.Problem(name)}
}
