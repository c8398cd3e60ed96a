// Package redact keeps secret values and terminal escapes out of text.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/object"
)

// Placeholder stands where a secret value was.
const Placeholder = "(redacted)"

// shortValue is the length below which a value is hidden only where it stands
// in quotes. Hiding every "1" or "app" would leave no message readable.
const shortValue = 6

// Redactor hides the values that it has learnt. The zero value is ready, and
// safe for concurrent use.
type Redactor struct {
	mu       sync.Mutex
	values   map[string]struct{}
	replacer *strings.Replacer // nil when values has grown since it was built
}

// Learn takes note of the values of u if it is a Secret, including those in
// the copy that client-side kubectl keeps.
func (r *Redactor) Learn(u *unstructured.Unstructured) {
	if u == nil || u.GetKind() != object.Secret.Kind {
		return
	}
	for _, encoded := range object.Strings(u, "data") {
		if plain, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			r.Add(string(plain))
		} else {
			r.Add(encoded)
		}
	}
	for _, plain := range object.Strings(u, "stringData") {
		r.Add(plain)
	}
	applied := &unstructured.Unstructured{}
	if text := object.Annotation(u, object.LastApplied); text != "" && json.Unmarshal([]byte(text), &applied.Object) == nil {
		r.Learn(applied)
	}
}

// Add takes note of one secret value.
func (r *Redactor) Add(value string) {
	if strings.TrimSpace(value) == "" || object.IsUnknown(value) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.values[value]; !known {
		if r.values == nil {
			r.values = map[string]struct{}{}
		}
		r.values[value], r.replacer = struct{}{}, nil
	}
}

// Hide returns text without the secret values, in any form in which servers echo them.
func (r *Redactor) Hide(text string) string {
	if text == "" {
		return ""
	}
	r.mu.Lock()
	if r.replacer == nil {
		r.replacer = newReplacer(r.values)
	}
	replacer := r.replacer
	r.mu.Unlock()
	return replacer.Replace(text)
}

// Value is Hide for a field's whole value, which is hidden however short it is.
func (r *Redactor) Value(value string) string {
	r.mu.Lock()
	_, secret := r.values[value]
	r.mu.Unlock()
	if secret {
		return Placeholder
	}
	return r.Hide(value)
}

// Text returns text fit to be shown: hidden, and printable.
func (r *Redactor) Text(text string) string { return Printable(r.Hide(text)) }

// Error returns err with a text that is fit to be shown. errors.Is and As still see through it.
func (r *Redactor) Error(err error) error {
	if err == nil {
		return nil
	}
	return &redacted{r.Text(err.Error()), err}
}

type redacted struct {
	text  string
	cause error
}

func (e *redacted) Error() string { return e.text }
func (e *redacted) Unwrap() error { return e.cause }

func newReplacer(values map[string]struct{}) *strings.Replacer {
	replacements := map[string]string{}
	for value := range values {
		quoted := strconv.Quote(value)
		asJSON, _ := json.Marshal(value) // A string always marshals.
		for _, form := range []string{
			value, strings.TrimSpace(value), quoted[1 : len(quoted)-1], string(asJSON[1 : len(asJSON)-1]),
			base64.StdEncoding.EncodeToString([]byte(value)),
		} {
			if len(form) < shortValue {
				replacements[`"`+form+`"`] = `"` + Placeholder + `"`
			} else {
				replacements[form] = Placeholder
			}
		}
	}
	// Of two forms that begin alike, the replacer takes the one listed first.
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
	var pairs []string
	for _, form := range slices.SortedFunc(maps.Keys(replacements), longestFirst) {
		pairs = append(pairs, form, replacements[form])
	}
	return strings.NewReplacer(pairs...)
}

// Printable escapes every character that could steer a terminal, in a way that
// leaves JSON valid. Newlines and tabs stay.
func Printable(text string) string {
	unsafe := func(r rune) bool {
		return r != '\n' && r != '\t' && (unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) || r == utf8.RuneError)
	}
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if unsafe(r) {
			hex := strconv.FormatInt(int64(r), 16)
			b.WriteString(`\u` + strings.Repeat("0", 4-len(hex)) + hex)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
