package wire

import (
	"bytes"
	"reflect"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A shape is the layout of a request body at one version: enough to walk the
// bytes and count elements without allocating, which kmsg cannot do.
//
// kmsg publishes no schema, so shapes are learnt from its encoder. Its structs
// list fields in wire order. Changing one field of a sample request and
// encoding again shows whether this version has the field, and whether it is
// in line or tagged. That covers every request type with no table to keep up.
type shape []field

type field struct {
	kind    fieldKind
	size    int   // of a fixed field
	element shape // of an array or a nullable struct
}

type fieldKind uint8

const (
	fixedField fieldKind = iota
	stringField
	bytesField
	arrayField
	nullableField
	tagsField
)

type shapeKey struct{ key, version int16 }

// shapes holds the shapes learnt so far. Only served versions get here, so it
// stays small.
type shapes struct{ learnt sync.Map }

func (s *shapes) of(key, version int16) shape {
	if known, ok := s.learnt.Load(shapeKey{key, version}); ok {
		return known.(shape)
	}
	sample := kmsg.RequestForKey(key)
	sample.SetVersion(version)
	learnt := prober{sample}.structShape(reflect.ValueOf(sample).Elem())
	s.learnt.Store(shapeKey{key, version}, learnt)
	return learnt
}

// prober learns a shape. Its methods take values that lie inside the sample,
// and leave them as they found them.
type prober struct{ sample kmsg.Request }

func (p prober) structShape(v reflect.Value) shape {
	var learnt shape
	for i := range v.NumField() {
		if isVersion := i == 0 && v.Addr().Interface() == any(p.sample); !isVersion {
			learnt = append(learnt, p.fieldShape(v.Field(i))...)
		}
	}
	return learnt
}

// growth sets v to changed for one encoding, and returns by how many bytes
// that lengthens the request and whether it alters the request at all.
func (p prober) growth(v, changed reflect.Value) (added int, present bool) {
	before := p.sample.AppendTo(nil)
	defer swap(v, changed)()
	after := p.sample.AppendTo(nil)
	return len(after) - len(before), !bytes.Equal(before, after)
}

func swap(v, changed reflect.Value) (restore func()) {
	original := reflect.New(v.Type()).Elem()
	original.Set(v)
	v.Set(changed)
	return func() { v.Set(original) }
}

// inLine returns f if the change adds exactly the bytes of the value itself.
// A tagged field is left out at its default, so it also adds a tag and a size.
func (p prober) inLine(v, changed reflect.Value, valueBytes int, f field) shape {
	if added, present := p.growth(v, changed); present && added == valueBytes {
		return shape{f}
	}
	return nil
}

func (p prober) fieldShape(v reflect.Value) shape {
	switch v.Interface().(type) {
	case string:
		return p.inLine(v, reflect.ValueOf(v.String()+"x"), 1, field{kind: stringField})
	case *string:
		return p.inLine(v, reflect.ValueOf(new("x")), 1, field{kind: stringField})
	case []byte:
		return p.inLine(v, reflect.ValueOf([]byte("x")), 1, field{kind: bytesField})
	case kmsg.Tags:
		var tags kmsg.Tags
		tags.Set(firstUnknownTag, nil)
		return p.inLine(v, reflect.ValueOf(tags), 2, field{kind: tagsField})
	}
	switch v.Kind() {
	case reflect.Slice:
		return p.arrayShape(v)
	case reflect.Struct:
		return p.nestedShape(v)
	case reflect.Pointer:
		return p.nullableShape(v)
	}
	return p.inLine(v, otherValue(v), 0, field{kind: fixedField, size: int(v.Type().Size())})
}

func (p prober) arrayShape(v reflect.Value) shape {
	two := reflect.MakeSlice(v.Type(), 2, 2)
	setDefaults(two.Index(0).Addr())
	setDefaults(two.Index(1).Addr())
	one := two.Slice(0, 1)
	first, present := p.growth(v, one)
	if both, _ := p.growth(v, two); !present || both != 2*first {
		return nil
	}
	defer swap(v, one)()
	return shape{{kind: arrayField, element: p.fieldShape(v.Index(0))}}
}

// nestedShape flattens a struct that is in line. One that is tagged does not
// show its own tagged section until it is changed.
func (p prober) nestedShape(v reflect.Value) shape {
	if tags := v.FieldByName("UnknownTags"); tags.IsValid() && p.sample.IsFlexible() && p.fieldShape(tags) == nil {
		return nil
	}
	return p.structShape(v)
}

func (p prober) nullableShape(v reflect.Value) shape {
	filled := reflect.New(v.Type().Elem())
	setDefaults(filled)
	if _, present := p.growth(v, filled); !present {
		return nil
	}
	defer swap(v, filled)()
	return shape{{kind: nullableField, element: p.structShape(v.Elem())}}
}

func setDefaults(pointer reflect.Value) {
	if defaulted, ok := pointer.Interface().(interface{ Default() }); ok {
		defaulted.Default()
	}
}

// otherValue returns a different value of v's type: a boolean, number or UUID.
func otherValue(v reflect.Value) reflect.Value {
	other := reflect.New(v.Type()).Elem()
	switch {
	case v.Kind() == reflect.Bool:
		other.SetBool(!v.Bool())
	case v.CanInt():
		other.SetInt(v.Int() ^ 1)
	case v.CanUint():
		other.SetUint(v.Uint() ^ 1)
	case v.CanFloat():
		other.SetFloat(v.Float() + 1)
	default:
		other.Index(0).SetUint(v.Index(0).Uint() ^ 1)
	}
	return other
}
