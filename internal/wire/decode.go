package wire

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	produceKey     = int16(kmsg.Produce)
	apiVersionsKey = int16(kmsg.ApiVersions)
)

// decoder turns frames into requests of the types that a handler serves.
type decoder struct {
	handler Handler
	shapes  shapes
}

// inspected is a frame whose counts are within limits.
type inspected struct {
	header
	request  kmsg.Request // still empty
	body     []byte
	elements int
	// refusal, if set, answers a request that is not served and was not read.
	refusal kmsg.Response
}

// inspect checks a frame. Given only the start of one that is sound so far,
// it returns errTruncated.
func (d *decoder) inspect(frame []byte, elementLimit int) (inspected, error) {
	s := scanner{rest: frame, limit: elementLimit}
	in := inspected{header: s.header()}
	if s.err != nil {
		return in, s.err
	}
	if in.request = kmsg.RequestForKey(in.key); in.request == nil {
		return in, fmt.Errorf("%d is not a Kafka request type", in.key)
	}
	in.request.SetVersion(in.version)

	minVersion, maxVersion, served := d.versions(in.key)
	switch {
	case !served:
		if in.refusal = refuseUnserved(in.request); in.refusal == nil {
			return in, fmt.Errorf("%s requests are not supported", kmsg.NameForKey(in.key))
		}
		return in, nil
	case in.version >= minVersion && in.version <= maxVersion:
	case in.key == apiVersionsKey:
		in.refusal = refuseAPIVersions(minVersion, maxVersion)
		return in, nil
	default:
		return in, fmt.Errorf("%s version %d is not supported, only %d to %d", kmsg.NameForKey(in.key), in.version, minVersion, maxVersion)
	}

	if s.flexible = in.request.IsFlexible(); s.flexible {
		s.tags()
	}
	in.body = s.rest
	s.walk(d.shapes.of(in.key, in.version))
	in.elements = s.elements
	if s.err != nil {
		return in, fmt.Errorf("%s version %d: %w", kmsg.NameForKey(in.key), in.version, s.err)
	}
	return in, nil
}

func (d *decoder) versions(key int16) (minVersion, maxVersion int16, ok bool) {
	for _, login := range LoginVersions() {
		if login.ApiKey == key {
			return login.MinVersion, login.MaxVersion, true
		}
	}
	return d.handler.Versions(key)
}

// decode fills in the request. kmsg leaves byte fields pointing into its
// input, so only a Produce, whose records are used at once, is read in place.
func (in inspected) decode() error {
	body := in.body
	if in.key != produceKey {
		body = bytes.Clone(body)
	}
	if in.request.ReadFrom(body) != nil {
		return errors.New("a field of the " + kmsg.NameForKey(in.key) + " request is malformed")
	}
	return nil
}

// refuseAPIVersions tells a client that is too new which version to ask at,
// in the one form that every client can read.
func refuseAPIVersions(minVersion, maxVersion int16) kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	resp.ErrorCode = kerr.UnsupportedVersion.Code
	resp.ApiKeys = []kmsg.ApiVersionsResponseApiKey{{ApiKey: apiVersionsKey, MinVersion: minVersion, MaxVersion: maxVersion}}
	return resp
}

// refuseUnserved returns an UNSUPPORTED_VERSION response, or nil if this
// request's response has no place for an error of the whole.
func refuseUnserved(req kmsg.Request) kmsg.Response {
	if req.GetVersion() < 0 || req.GetVersion() > req.MaxVersion() {
		return nil
	}
	resp := req.ResponseKind()
	code := reflect.ValueOf(resp).Elem().FieldByName("ErrorCode")
	if !code.IsValid() {
		return nil
	}
	success := resp.AppendTo(nil)
	code.SetInt(int64(kerr.UnsupportedVersion.Code))
	if bytes.Equal(success, resp.AppendTo(nil)) {
		return nil
	}
	return resp
}
