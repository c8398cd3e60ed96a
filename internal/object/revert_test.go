package object_test

import (
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/table"
)

func TestRevertingAnApplyKeepsWhatCameBeforeIt(t *testing.T) {
	parse := func(text string) (value map[string]any) {
		table.Must(t, yaml.Unmarshal([]byte(text), &value))
		return value
	}
	for name, c := range map[string]struct {
		noDefaults                 bool
		old, before, applied, want string
	}{
		"a changed value":              {false, "{a: 1}", "{a: 1}", "{a: 2}", "{a: 1}"},
		"an added and a removed key":   {true, "{a: 1}", "{a: 1}", "{b: 2}", "{a: 1}"},
		"an earlier change":            {false, "{a: 1, b: 1}", "{a: 2, b: 1}", "{a: 2, b: 2}", "{a: 2, b: 1}"},
		"a default that was declared":  {false, "{a: 1}", "{a: 1, d: 5}", "{a: 2, d: 5}", "{a: 1}"},
		"a key that was added":         {true, "{a: 1}", "{a: 1, m: {k: 5}}", "{a: 2, m: {k: 5, added: 1}}", "{a: 1, m: {k: 5}}"},
		"an earlier removal":           {true, "{a: 1, b: 1}", "{a: 1}", "{a: 2}", "{a: 1}"},
		"an overwritten change":        {false, "{a: 0}", "{a: 2}", "{a: 3}", "{a: 2}"},
		"a removed change":             {false, "{a: 0, b: 1}", "{a: 2, b: 1}", "{b: 1}", "{a: 2, b: 1}"},
		"an overwritten key":           {true, "{a: 1}", "{a: 1, k: x}", "{a: 1, k: z}", "{a: 1, k: x}"},
		"drift that was repaired":      {false, "{a: 1}", "{a: 2}", "{a: 1}", "{a: 1}"},
		"another spelling":             {false, "{a: 1000m}", "{a: '1'}", "{a: 2}", "{a: 1000m}"},
		"a placeholder":                {false, "{a: ''}", "{a: filled}", "{a: x}", "{a: ''}"},
		"a null":                       {true, "{a: 1, z: null}", "{a: 1}", "{a: 2}", "{a: 1, z: null}"},
		"an empty map":                 {true, "{m: {}}", "{m: {}}", "{m: {}}", "{m: {}}"},
		"a field of an item":           {false, "{l: [{name: c, a: 1, b: 1}]}", "{l: [{name: x}, {name: c, a: 2, b: 1}]}", "{l: [{name: c, a: 2, b: 2}]}", "{l: [{name: c, a: 2, b: 1}]}"},
		"items":                        {true, "{l: [{name: c}]}", "{l: [{name: c}, {name: e, d: 5}]}", "{l: [{name: e}, {name: f}]}", "{l: [{name: c}, {name: e}]}"},
		"a list that changed earlier":  {false, "{l: [1]}", "{l: [1, 2]}", "{l: [1, 2]}", "{l: [1, 2]}"},
		"a list that the apply made":   {true, "{l: [1]}", "{l: [1]}", "{l: [1, 2]}", "{l: [1]}"},
		"a default in an unnamed item": {false, "{l: [{p: 80}]}", "{l: [{p: 80, d: 5}]}", "{l: [{p: 80, d: 5}]}", "{l: [{p: 80}]}"},
		"another type":                 {false, "{a: {k: 1}}", "{a: {k: 1}}", "{a: word}", "{a: {k: 1}}"},
	} {
		old := parse(c.old)
		got, _ := object.Revert{NoDefaults: c.noDefaults}.Of(old, parse(c.applied), parse(c.before)).(map[string]any)
		table.Equal(t, name, got, parse(c.want))
		table.Equal(t, name+": the old object", old, parse(c.old))
	}
}
