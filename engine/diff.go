package engine

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/stateengine/stateengine/engine/internal/verdict"
	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/redact"
	"github.com/stateengine/stateengine/resource"
)

// diff lists the fields that a node's decision changes, with secret values hidden.
func (p *pass) diff(n *node) []resource.FieldChange {
	d := n.decision
	var differences []object.Difference
	if d.stored || d.live == nil {
		differences = object.Diff(d.live, d.after)
	} else {
		differences = verdict.Declared(d.after, d.live)
	}
	member, _ := p.inventory.Member(n.ID)
	changes := make([]resource.FieldChange, 0, len(differences))
	for _, difference := range differences {
		change := resource.FieldChange{Path: redact.Printable(difference.Path.String())}
		if d.want.unmarked && d.live != nil {
			difference.After = resource.Unknown // The build may yet set any field, or put back one that is missing.
		} else if d.want.unmarked {
			difference.After = rewrite(difference.Path, difference.After, func(path object.Path, _ any) (any, bool) {
				return resource.Unknown, d.want.wasBuilt(path)
			})
		}
		before, after := p.hide(n, difference.Path, difference.Before), p.hide(n, difference.Path, difference.After)
		change.Sensitive = !reflect.DeepEqual(before, difference.Before) || !reflect.DeepEqual(after, difference.After)
		if _, scalar := after.(string); scalar && change.Sensitive && before != nil {
			before = redact.Placeholder // Where the new value holds a secret, the old one held the one before.
		}
		if before != nil && (n.facts().secret || member.FromSecret) && !n.is(object.Secret) {
			// Nothing tells which fields an earlier version of the node built from the Secret.
			before, change.Sensitive = redact.Placeholder, true
		}
		change.Before, change.After = encode(before), encode(after)
		if difference.Before != nil {
			change.Manager = redact.Printable(fields.Manager(d.live, difference.Path))
		}
		changes = append(changes, change)
	}
	return changes
}

// hide returns a copy of the value at path without what is secret: a Secret's
// data, a field built from a Secret, and any Secret's value wherever it stands.
func (p *pass) hide(n *node, path object.Path, value any) any {
	want := n.decision.want
	return rewrite(path, value, func(path object.Path, value any) (any, bool) {
		switch text, isText := value.(string); {
		case value == nil || text == resource.Unknown:
			return value, true
		case n.is(object.Secret) && isSecretField(path, value) || want.hidden && want.wasBuilt(path):
			return redact.Placeholder, true
		case isText:
			return p.secrets.Value(text), true
		}
		return nil, false
	})
}

// isSecretField takes any field of a Secret that is not known to be harmless for a misspelt data. Keys stay visible.
func isSecretField(path object.Path, value any) bool {
	_, hasKeys := value.(map[string]any)
	return len(path) > 0 && !slices.Contains([]string{"metadata", "type", "immutable"}, path[0].Key) && (len(path) > 1 || !hasKeys)
}

func (d *desired) wasBuilt(path object.Path) bool {
	return slices.ContainsFunc(d.built, func(built string) bool {
		rest, below := strings.CutPrefix(path.String(), built)
		return below && (rest == "" || rest[0] == '.' || rest[0] == '[')
	})
}

// rewrite returns a copy of the value at path, with each part for which replace has another.
func rewrite(path object.Path, value any, replace func(object.Path, any) (any, bool)) any {
	if other, ok := replace(path, value); ok {
		return other
	}
	switch value := value.(type) {
	case map[string]any:
		out := make(map[string]any, len(value))
		for key, child := range value {
			out[key] = rewrite(path.Keys(key), child, replace)
		}
		return out
	case []any:
		out := make([]any, len(value))
		for i, item := range value {
			out[i] = rewrite(path.Item(value, i), item, replace)
		}
		return out
	}
	return value
}

func encode(value any) string {
	if value == nil {
		return ""
	}
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It is decoded JSON.
	return redact.Printable(strings.TrimSuffix(b.String(), "\n"))
}
