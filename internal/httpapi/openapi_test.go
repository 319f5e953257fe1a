package httpapi_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/winnow/winnow/internal/httpapi"
)

// object is any mapping of the OpenAPI file.
type object map[string]any

func (o object) at(path ...string) object {
	for _, name := range path {
		o, _ = o[name].(object)
	}
	return o
}

func (o object) list(name string) (items []object) {
	all, _ := o[name].([]any)
	for _, item := range all {
		items = append(items, item.(object))
	}
	return items
}

type spec struct{ object }

func loadSpec(t *testing.T) spec {
	content, err := os.ReadFile("openapi.yaml")
	must(t, err)
	var s spec
	must(t, yaml.Unmarshal(content, &s.object))
	return s
}

func (s spec) operation(route string) object {
	method, path, _ := strings.Cut(route, " ")
	return s.at("paths", path, strings.ToLower(method))
}

func (s spec) resolve(o object) object {
	if ref, ok := o["$ref"].(string); ok {
		return s.at(strings.Split(ref, "/")[1:]...)
	}
	return o
}

func TestTheOpenAPIFileListsExactlyTheRoutes(t *testing.T) {
	s, described := loadSpec(t), map[string]int{}
	for path := range s.at("paths") {
		for method := range s.at("paths", path) {
			for status := range s.at("paths", path, method, "responses") {
				if code, err := strconv.Atoi(status); err == nil {
					described[strings.ToUpper(method)+" "+path] = code
				}
			}
		}
	}
	if !maps.Equal(described, httpapi.Routes()) {
		t.Errorf("described: %v\nserved: %v", described, httpapi.Routes())
	}
}

func (s spec) checkRequest(t *testing.T, route, query, body string) {
	t.Helper()
	values, err := url.ParseQuery(strings.TrimPrefix(query, "?"))
	must(t, err)
	for name := range values {
		if !slices.ContainsFunc(s.operation(route).list("parameters"), func(p object) bool { return p["name"] == name }) {
			t.Errorf("%s: the parameter %s is not described", route, name)
		}
	}
	if schema := s.operation(route).at("requestBody", "content", "application/json", "schema"); body != "" || schema != nil {
		s.checkJSON(t, route, schema, body)
	}
}

func (s spec) checkReply(t *testing.T, route string, got reply) {
	t.Helper()
	response := s.operation(route).at("responses", strconv.Itoa(got.status))
	if response == nil {
		response = s.resolve(s.operation(route).at("responses", "default"))
	}
	kind := got.header.Get("Content-Type")
	schema := response.at("content", kind, "schema")
	if (schema == nil) != (got.body == "") {
		t.Errorf("%s: an answer %d of type %q is not described", route, got.status, kind)
	} else if strings.HasSuffix(kind, "json") {
		for line := range strings.Lines(got.body) {
			s.checkJSON(t, route, schema, line)
		}
	}
}

func (s spec) checkJSON(t *testing.T, route string, schema object, text string) {
	t.Helper()
	var value any
	must(t, json.Unmarshal([]byte(text), &value))
	if err := s.match(schema, value); err != nil {
		t.Errorf("%s: %v", route, err)
	}
}

// match is stricter than JSON Schema in one way: every field must be described.
func (s spec) match(schema object, value any) error {
	schema = s.resolve(schema)
	if choices := schema.list("oneOf"); choices != nil {
		if value == nil {
			return s.match(choices[1], value)
		}
		return s.match(choices[0], value)
	}
	kind := "null"
	switch value := value.(type) {
	case string:
		kind = "string"
	case bool:
		kind = "boolean"
	case float64:
		if kind = "number"; value == float64(int64(value)) && strings.Contains(fmt.Sprint(schema["type"]), "integer") {
			kind = "integer"
		}
	case []any:
		kind = "array"
		for _, item := range value {
			if err := s.match(schema.at("items"), item); err != nil {
				return err
			}
		}
	case map[string]any:
		kind = "object"
		for name, field := range value {
			if err := s.match(s.property(schema, name), field); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if !strings.Contains(fmt.Sprint(schema["type"]), kind) {
		return fmt.Errorf("it is %s, and described as %v", kind, schema["type"])
	}
	return nil
}

func (s spec) property(schema object, name string) object {
	for _, base := range schema.list("allOf") {
		if inherited := s.property(s.resolve(base), name); inherited != nil {
			return inherited
		}
	}
	if own := schema.at("properties", name); own != nil {
		return own
	}
	return schema.at("additionalProperties")
}
