package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// isJSON tells whether text is a series of JSON values. A YAML parser would
// refuse such a series, and some of JSON's escapes.
func isJSON(text []byte) bool {
	if text = bytes.TrimSpace(text); len(text) == 0 || text[0] != '{' && text[0] != '[' {
		return false
	}
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return errors.Is(err, io.EOF)
		}
	}
}

// jsonStream reads valid JSON into YAML nodes.
type jsonStream struct {
	decoder      *json.Decoder
	text         []byte
	offset, line int
}

func newJSONStream(text []byte) *jsonStream {
	s := &jsonStream{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	s.decoder.UseNumber()
	return s
}

func (s *jsonStream) next() (*yaml.Node, error) {
	token, err := s.decoder.Token()
	if err != nil {
		return nil, err
	}
	end := int(s.decoder.InputOffset())
	s.line += bytes.Count(s.text[s.offset:end], []byte("\n"))
	s.offset = end

	n := &yaml.Node{Kind: yaml.ScalarNode, Line: s.line}
	switch token := token.(type) {
	case nil:
	case string:
		n.Value, n.Style = token, yaml.DoubleQuotedStyle
	case json.Delim:
		if n.Kind = yaml.SequenceNode; token == '{' {
			n.Kind = yaml.MappingNode
		}
		for s.decoder.More() {
			child, err := s.next()
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		_, err = s.decoder.Token()
	default:
		n.Value = fmt.Sprint(token)
	}
	return n, err
}
