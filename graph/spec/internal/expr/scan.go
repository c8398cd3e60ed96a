package expr

import (
	"errors"
	"strings"
)

const (
	opening = "${{"
	closing = "}}"
)

// piece is literal text, or the source of an expression.
type piece struct {
	text   string
	isExpr bool
}

// scan splits a string at its ${{ }}. A $ before the opening makes it literal.
func scan(text string) ([]piece, error) {
	var pieces []piece
	for text != "" {
		before, after, found := strings.Cut(text, opening)
		if literal, escaped := strings.CutSuffix(before, "$"); found && escaped {
			pieces, text = append(pieces, piece{text: literal + opening}), after
			continue
		}
		if before != "" {
			pieces = append(pieces, piece{text: before})
		}
		if !found {
			break
		}
		end := expressionEnd(after)
		if end < 0 {
			return nil, errors.New("a ${{ has no closing }} (write $${{ for a literal ${{)")
		}
		pieces, text = append(pieces, piece{strings.TrimSpace(after[:end]), true}), after[end+len(closing):]
	}
	return pieces, nil
}

// expressionEnd finds the first }} that is outside CEL's strings and maps, or returns -1.
func expressionEnd(text string) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"' || c == '\'':
			i = stringEnd(text, i)
		case c == '{':
			depth++
		case c == '}' && depth > 0:
			depth--
		case strings.HasPrefix(text[i:], closing):
			return i
		}
	}
	return -1
}

// stringEnd returns the index of the last quote of the CEL string that opens at start.
func stringEnd(text string, start int) int {
	quote := text[start : start+1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(text[start:], triple) {
		quote = triple
	}
	raw := start > 0 && (text[start-1] == 'r' || text[start-1] == 'R')
	for i := start + len(quote); i < len(text); i++ {
		if strings.HasPrefix(text[i:], quote) {
			return i + len(quote) - 1
		}
		if text[i] == '\\' && !raw {
			i++
		}
	}
	return len(text)
}
