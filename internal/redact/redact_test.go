package redact

import (
	"errors"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/object"
)

func TestEveryFormOfASecretIsHidden(t *testing.T) {
	var r Redactor
	secret := &unstructured.Unstructured{Object: map[string]any{
		"kind":       "Secret",
		"data":       map[string]any{"a": "aHVudGVyMjI=", "broken": "not base64!"},
		"stringData": map[string]any{"b": "two\nlines\n", "pin": "42", "longer": "hunter22-and-more"},
	}}
	secret.SetAnnotations(map[string]string{object.LastApplied: `{"kind":"Secret","stringData":{"a":"earlier"}}`})
	r.Learn(secret)
	for text, want := range map[string]string{
		"plain hunter22, encoded aHVudGVyMjI=": "plain (redacted), encoded (redacted)",
		"hunter22-and-more, not base64!":       "(redacted), (redacted)",
		fmt.Sprintf("%q", "two\nlines\n"):      `"(redacted)"`,
		"the earlier one":                      "the (redacted) one",
		`value "42" at line 42`:                `value "(redacted)" at line 42`,
		"a\x1b[2J\r\u202eb\n":                  `a\u001b[2J\u000d\u202eb` + "\n",
	} {
		cause := errors.New(text)
		if got := r.Error(cause); got.Error() != want || !errors.Is(got, cause) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := r.Value("42"); got != Placeholder {
		t.Errorf("a short whole value is %q", got)
	}
}
