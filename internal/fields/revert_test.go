package fields_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/stateengine/stateengine/internal/fields"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/table"
)

func TestRevertingAnApplyKeepsWhatCameBeforeIt(t *testing.T) {
	parse := func(text string) *unstructured.Unstructured {
		u := &unstructured.Unstructured{}
		table.Must(t, yaml.Unmarshal([]byte(text), &u.Object))
		return u
	}
	const (
		a, b, l = "{f:a: {}}", "{f:b: {}}", "{f:l: {}}"
		named   = `{f:l: {'k:{"name":"c"}': {.: {}, f:name: {}, f:a: {}}}}`
		added   = `{f:l: {'k:{"name":"e"}': {.: {}, f:name: {}}, 'k:{"name":"x"}': {.: {}, f:name: {}}}}`
		port    = `{f:l: {'k:{"port":"80"}': {.: {}, f:port: {}}}}`
		moved   = `{f:l: {'k:{"port":"90"}': {.: {}, f:port: {}, f:name: {}}}}`
		renamed = `{f:l: {'k:{"port":"80"}': {f:name: {}}}}`
	)
	for name, c := range map[string]struct{ old, before, ours, theirs, applied, want string }{
		"a changed value":             {"{a: 1}", "{a: 1}", a, "{}", "{a: 2}", "{a: 1}"},
		"an added and a removed key":  {"{a: 1}", "{a: 1}", a, "{}", "{b: 2}", "{a: 1}"},
		"an earlier change":           {"{a: 1, b: 1}", "{a: 2, b: 1}", b, a, "{a: 2, b: 2}", "{a: 2, b: 1}"},
		"a default that was declared": {"{a: 1}", "{a: 1, d: 5}", a, "{}", "{a: 2, d: 5}", "{a: 1}"},
		"a key that was added":        {"{a: 1}", "{a: 1, m: {k: 5}}", a, "{f:m: {.: {}, f:k: {}}}", "{a: 2, m: {k: 5, added: 1}}", "{a: 1, m: {k: 5}}"},
		"a key of others only":        {"{a: 1}", "{a: 1, b: 5}", a, b, "{a: 2}", "{a: 1}"},
		"an earlier removal":          {"{a: 1, b: 1}", "{a: 1}", a, "{}", "{a: 2}", "{a: 1}"},
		"an overwritten change":       {"{a: 0}", "{a: 2}", "{}", a, "{a: 3}", "{a: 2}"},
		"a removed change":            {"{a: 0, b: 1}", "{a: 2, b: 1}", b, a, "{b: 1}", "{a: 2, b: 1}"},
		"an overwritten key":          {"{a: 1}", "{a: 1, b: x}", a, b, "{a: 1, b: z}", "{a: 1, b: x}"},
		"a key from stringData":       {"{data: {}}", "{data: {k: x}}", "{}", "{f:stringData: {f:k: {}}}", "{data: {k: z}}", "{data: {k: x}}"},
		"drift that was repaired":     {"{a: 1}", "{a: 2}", "{}", a, "{a: 1}", "{a: 2}"},
		"another spelling":            {"{a: 1000m}", "{a: '1'}", a, "{}", "{a: 2}", "{a: 1000m}"},
		"a value that is left out":    {"{a: false}", "{}", a, "{}", "{a: true}", "{a: false}"},
		"a placeholder":               {"{a: ''}", "{a: filled}", "{}", a, "{a: x}", "{a: ''}"},
		"a null":                      {"{a: 1, z: null}", "{a: 1}", a, "{}", "{a: 2}", "{a: 1, z: null}"},
		"an empty map":                {"{a: {}}", "{a: {}}", a, "{}", "{a: {}}", "{a: {}}"},
		"a field of an item":          {"{l: [{name: c, a: 1}]}", "{l: [{name: x}, {name: c, a: 2}]}", named, added, "{l: [{name: c, a: 3}]}", "{l: [{name: c, a: 2}]}"},
		"items":                       {"{l: [{name: c}]}", "{l: [{name: c}, {name: e, d: 5}]}", named, added, "{l: [{name: e}, {name: f}]}", "{l: [{name: c}, {name: e}]}"},
		"a renamed item":              {"{l: [{port: '80', name: http}]}", "{l: [{port: '80', name: web}]}", port, renamed, "{l: [{port: '80', name: web}]}", "{l: [{port: '80', name: web}]}"},
		"an item with another key":    {"{l: [{port: '80'}]}", "{l: [{port: '90', d: 5}]}", "{}", moved, "{l: [{port: '80'}]}", "{l: [{port: '90'}]}"},
		"an item that was displaced":  {"{l: [{port: '80'}]}", "{l: [{port: '80'}, {port: '90', name: b}]}", port, moved, "{l: [{port: '80'}, {port: '91', name: b}]}", "{l: [{port: '80'}, {port: '90', name: b}]}"},
		"a list that changed earlier": {"{l: [1]}", "{l: [1, 2]}", "{}", l, "{l: [3]}", "{l: [1, 2]}"},
		"a list that the apply made":  {"{l: [1]}", "{l: [1]}", l, "{}", "{l: [1, 2]}", "{l: [1]}"},
		"a default in an atomic list": {"{l: [{p: 80}]}", "{l: [{p: 80, d: 5}]}", l, "{}", "{l: [{p: 81}]}", "{l: [{p: 80}]}"},
		"a key in an atomic map":      {"{a: {k: 1}}", "{a: {k: 1, more: 2}}", "{}", a, "{a: {k: 3}}", "{a: {k: 1, more: 2}}"},
		"another type":                {"{a: {k: 1}}", "{a: {k: 1}}", "{f:a: {f:k: {}}}", "{}", "{a: word}", "{a: {k: 1}}"},
		"no managers":                 {"{a: {k: 1}, l: [{p: 80}]}", "{a: {k: 2, d: 5}, l: [{p: 80, d: 5}]}", "{}", "{}", "{}", "{a: {k: 2}, l: [{p: 80}]}"},
	} {
		old, before := parse(c.old), parse(c.before)
		before.Object["metadata"] = parse("managedFields: [{manager: " + object.FieldManager + ", operation: Apply, fieldsV1: " + c.ours +
			"}, {manager: kubectl, operation: Update, fieldsV1: " + c.theirs + "}]").Object
		table.Equal(t, name, fields.Revert(old, parse(c.applied), before).Object, parse(c.want).Object)
		table.Equal(t, name+": the old object", old.Object, parse(c.old).Object)
	}
}
