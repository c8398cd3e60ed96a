// Package document reads YAML and JSON as people save them, into values that
// know their file and line and mean what they mean to kubectl.
package document

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// Node is a value in a document that has passed every check, so reading it
// cannot fail. The zero Node is a missing value, which reads as null.
type Node struct {
	file string
	yaml *yaml.Node
}

// Field is an entry of a map. Its key is the text as written, never a boolean or a number.
type Field struct {
	Key   string
	At    Position
	Value Node
}

func follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isMerge(key *yaml.Node) bool { return key.Kind == yaml.ScalarNode && key.Tag == "!!merge" }

// merged lists the maps that the value of a << key names, the strongest first.
func merged(value *yaml.Node) []*yaml.Node {
	if value = follow(value); value.Kind == yaml.SequenceNode {
		return value.Content
	}
	return []*yaml.Node{value}
}

func (n Node) child(y *yaml.Node) Node { return Node{n.file, follow(y)} }

func (n Node) is(kind yaml.Kind) bool { return n.yaml != nil && n.yaml.Kind == kind }

// At returns where the value begins.
func (n Node) At() Position {
	if n.yaml == nil {
		return Position{File: n.file}
	}
	return Position{n.file, n.yaml.Line}
}

// IsMap tells whether the value is a map.
func (n Node) IsMap() bool { return n.is(yaml.MappingNode) }

// IsList tells whether the value is a list.
func (n Node) IsList() bool { return n.is(yaml.SequenceNode) }

// IsNull tells whether the value is null or missing.
func (n Node) IsNull() bool { return !n.IsMap() && !n.IsList() && n.Value() == nil }

// Text returns a scalar as it was written, so 1.10 is "1.10" and no is "no".
// It is false for a map, a list and null.
func (n Node) Text() (string, bool) {
	if !n.is(yaml.ScalarNode) {
		return "", false
	}
	value := n.Value()
	if text, ok := value.(string); ok || value == nil {
		return text, ok
	}
	return n.yaml.Value, true
}

// Items returns the values of a list.
func (n Node) Items() []Node {
	if !n.IsList() {
		return nil
	}
	items := make([]Node, len(n.yaml.Content))
	for i, item := range n.yaml.Content {
		items[i] = n.child(item)
	}
	return items
}

// Fields returns the entries of a map: its own, then those that it merges in.
func (n Node) Fields() []Field {
	if !n.IsMap() {
		return nil
	}
	fields := make([]Field, 0, len(n.yaml.Content)/2)
	var sources []*yaml.Node
	for i := 0; i < len(n.yaml.Content); i += 2 {
		if key, value := n.yaml.Content[i], n.yaml.Content[i+1]; isMerge(key) {
			sources = append(sources, merged(value)...)
		} else {
			fields = append(fields, Field{follow(key).Value, Position{n.file, key.Line}, n.child(value)})
		}
	}
	if len(sources) == 0 {
		return fields
	}
	taken := make(map[string]bool, len(fields))
	for _, field := range fields {
		taken[field.Key] = true
	}
	for _, source := range sources {
		for _, field := range n.child(source).Fields() {
			if !taken[field.Key] {
				taken[field.Key] = true
				fields = append(fields, field)
			}
		}
	}
	return fields
}

// Get returns the value of one key of a map.
func (n Node) Get(key string) Node {
	for _, field := range n.Fields() {
		if field.Key == key {
			return field.Value
		}
	}
	return Node{file: n.file}
}

// Value returns a new copy of the value in the types of an unstructured object.
func (n Node) Value() any {
	switch {
	case n.yaml == nil:
		return nil
	case n.IsMap():
		fields := n.Fields()
		m := make(map[string]any, len(fields))
		for _, field := range fields {
			m[field.Key] = field.Value.Value()
		}
		return m
	case n.IsList():
		list := make([]any, len(n.yaml.Content))
		for i, item := range n.yaml.Content {
			list[i] = n.child(item).Value()
		}
		return list
	}
	value, _ := scalar(n.yaml) // The checks have reported any error.
	return value
}

// Describe names the type of a value for an error, which must not show the value itself.
func Describe(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case string:
		return "a string"
	case bool:
		return "a boolean"
	case int64, float64:
		return "a number"
	case []any:
		return "a list"
	case map[string]any:
		return "a map"
	}
	return fmt.Sprintf("a %T", value)
}
