package wire

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// everyRequest yields an empty request for each type and version that kmsg knows.
func everyRequest(yield func(kmsg.Request) bool) {
	for key := range int16(kmsg.MaxKey + 1) {
		for version := int16(0); kmsg.RequestForKey(key) != nil && version <= kmsg.RequestForKey(key).MaxVersion(); version++ {
			req := kmsg.RequestForKey(key)
			if req.SetVersion(version); !yield(req) {
				return
			}
		}
	}
}

// elementsIn counts the array entries and unknown tags that decoding allocated.
func elementsIn(v reflect.Value) (count int) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			return elementsIn(v.Elem())
		}
	case reflect.Struct:
		if tags, ok := v.Addr().Interface().(*kmsg.Tags); ok {
			return tags.Len()
		}
		for i := range v.NumField() {
			count += elementsIn(v.Field(i))
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return 0
		}
		for i := range v.Len() {
			count += 1 + elementsIn(v.Index(i))
		}
	}
	return count
}

func TestShapesMatchKmsgForEveryRequestAndVersion(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var learnt shapes
	for kind := range everyRequest {
		for range 20 {
			sent, decoded := kmsg.RequestForKey(kind.Key()), kmsg.RequestForKey(kind.Key())
			sent.SetVersion(kind.GetVersion())
			decoded.SetVersion(kind.GetVersion())
			fillRandomly(reflect.ValueOf(sent).Elem(), random)
			body := sent.AppendTo(nil)
			check(t, decoded.ReadFrom(body))
			allocated := elementsIn(reflect.ValueOf(decoded))

			s := scanner{rest: body, flexible: kind.IsFlexible(), limit: maxElements}
			s.walk(learnt.of(kind.Key(), kind.GetVersion()))
			// Tagged fields are counted generously; all else is counted exactly.
			if s.err != nil || len(s.rest) > 0 || s.elements < allocated || s.elements > allocated && !kind.IsFlexible() {
				t.Fatalf("%s version %d: error %v, %d bytes left, counted %d of %d elements",
					kmsg.NameForKey(kind.Key()), kind.GetVersion(), s.err, len(s.rest), s.elements, allocated)
			}
		}
	}
}

type servesEverything struct{ handlerFunc }

func (servesEverything) Versions(key int16) (minVersion, maxVersion int16, ok bool) {
	return 0, kmsg.RequestForKey(key).MaxVersion(), true
}

func TestAnUnknownTagIsOneElementWhateverItsSize(t *testing.T) {
	req := metadataRequest()
	req.UnknownTags.Set(firstUnknownTag, make([]byte, 1000))
	d := decoder{handler: servesEverything{}}
	if in, err := d.inspect(frameOf(req, 1)[sizeBytes:], 100); err != nil || in.elements != 1 {
		t.Errorf("counted %d elements: %v", in.elements, err)
	}
}

func TestElementsAreCountedWhereverTheyHide(t *testing.T) {
	nested := produceRequest(nil)
	nested.Topics = slices.Repeat([]kmsg.ProduceRequestTopic{{Partitions: make([]kmsg.ProduceRequestTopicPartition, 10)}}, 10)
	tagged := metadataRequest()
	for tag := range uint32(101) {
		tagged.UnknownTags.Set(tag, nil)
	}
	insideKnownTag := kmsg.NewPtrFetchRequest()
	insideKnownTag.Version, insideKnownTag.ReplicaState.UnknownTags = 15, tagged.UnknownTags

	d := decoder{handler: servesEverything{}}
	for name, req := range map[string]kmsg.Request{"nested arrays": nested, "tags": tagged, "tags inside a tag": insideKnownTag} {
		frame := frameOf(req, 1)[sizeBytes:]
		if _, err := d.inspect(frame, 100); err == nil || !strings.Contains(err.Error(), "more than 100 elements") {
			t.Errorf("%s: got %v, want a refusal", name, err)
		}
		if _, err := d.inspect(frame, 1000); err != nil {
			t.Errorf("%s: under a higher limit: %v", name, err)
		}
	}
}

// FuzzFrame checks that no frame that passes inspection makes kmsg allocate
// more elements than were counted.
func FuzzFrame(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	for req := range everyRequest {
		if version := req.GetVersion(); version == 0 || version == req.MaxVersion() {
			fillRandomly(reflect.ValueOf(req).Elem(), random)
			f.Add(frameOf(req, 1)[sizeBytes:])
		}
	}
	d := decoder{handler: servesEverything{}}
	f.Fuzz(func(t *testing.T, frame []byte) {
		in, err := d.inspect(frame, 1000)
		if err != nil || in.refusal != nil {
			return
		}
		_ = in.decode() // even a failed decoding must stay within the count
		if allocated := elementsIn(reflect.ValueOf(in.request)); allocated > in.elements {
			t.Errorf("counted %d elements, but kmsg allocated %d", in.elements, allocated)
		}
	})
}
