//go:build interop

package differential

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// freeFields differ between any two brokers, or hold prose.
var freeFields = []string{"Version", "UnknownTags", "ThrottleMillis", "ErrorMessage", "Documentation", "Port", "ClusterID"}

// chosenFields hold identifiers that a broker makes up. Each is replaced with
// the order in which it first appeared.
var chosenFields = []string{"TopicID", "ProducerID", "MemberID", "LeaderID", "SessionID"}

// A renderer spells messages as "path=value" lines, leaving out zero values.
type renderer struct {
	began   time.Time
	aliases map[string]string

	ignore []string
	sorted bool
}

func (r renderer) request(request kmsg.Request) []string {
	return r.lines("", reflect.ValueOf(request).Elem())
}

// response sorts lists, since clients find their entries by name.
func (r renderer) response(response kmsg.Response, ignore []string) []string {
	r.ignore, r.sorted = ignore, true
	return r.lines("", reflect.ValueOf(response).Elem())
}

func (r renderer) lines(field string, v reflect.Value) []string {
	switch {
	case slices.Contains(freeFields, field) || slices.Contains(r.ignore, field) || v.IsZero():
		return nil
	case v.Kind() == reflect.Pointer:
		return []string{field + "=" + r.scalar(field, v.Elem())}
	case v.Kind() == reflect.Struct:
		var lines []string
		for member, value := range v.Fields() {
			for _, line := range r.lines(member.Name, value) {
				lines = append(lines, strings.TrimPrefix(field+"."+line, "."))
			}
		}
		return lines
	case field == "RecordBatches" || field == "Records":
		return r.batches(v.Bytes())
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		return r.list(field, v)
	case v.Kind() == reflect.Slice && v.Len() == 0 && r.sorted:
		return nil
	case field == "Partitions" && r.sorted:
		return []string{fmt.Sprint(field, "=", slices.Sorted(slices.Values(v.Interface().([]int32))))}
	default:
		return []string{field + "=" + r.scalar(field, v)}
	}
}

// list gives each entry one line.
func (r renderer) list(field string, v reflect.Value) []string {
	var lines []string
	for i := range v.Len() {
		lines = append(lines, field+"{"+strings.Join(r.lines("", v.Index(i)), " ")+"}")
	}
	if r.sorted && field != "ConfigSynonyms" {
		slices.Sort(lines)
	}
	return lines
}

func (r renderer) scalar(field string, v reflect.Value) string {
	text := fmt.Sprint(v.Interface())
	switch {
	case v.Kind() == reflect.Struct:
		return "{" + strings.Join(r.lines("", v), " ") + "}"
	case strings.HasSuffix(field, "ErrorCode"):
		return kerr.TypedErrorForCode(int16(v.Int())).Message
	case v.Kind() == reflect.Int64 && strings.Contains(field, "Time"):
		return r.time(v.Int())
	case field == "LeaderID" && v.Kind() == reflect.Int32: // a broker here, a member elsewhere
		return text
	case slices.Contains(chosenFields, field) && text != "-1" && text != "":
		return r.alias(text)
	case v.Kind() == reflect.String || v.Type() == reflect.TypeFor[[]byte]():
		return fmt.Sprintf("%q", v.Interface())
	default:
		return text
	}
}

func (r renderer) alias(identifier string) string {
	if _, known := r.aliases[identifier]; !known {
		r.aliases[identifier] = fmt.Sprint("#", len(r.aliases)+1)
	}
	return r.aliases[identifier]
}

// time hides what a broker's clock gave. Scenarios keep their own timestamps further away than that.
func (r renderer) time(ms int64) string {
	const aroundNow = 5 * time.Minute
	offset := time.UnixMilli(ms).Sub(r.began.Truncate(time.Millisecond))
	switch {
	case ms < 1e12:
		return fmt.Sprint(ms)
	case offset.Abs() < aroundNow:
		return "now"
	default:
		return offset.String()
	}
}
