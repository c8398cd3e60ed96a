package inventory

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/table"
	"github.com/stateengine/stateengine/resource"
)

func TestEditsOfAnEntry(t *testing.T) {
	id, other := settingsID, object.Ref(object.Pod, "shop", "web")
	enlisting := func(settings Member) func(*Inventory) {
		settings.ID = id
		return func(inv *Inventory) { inv.Enlist(settings) }
	}
	for name, c := range map[string]struct {
		before Member
		edit   func(*Inventory)
		want   Member
	}{
		"Enlist replaces the settings":          {Member{Node: "a", Rank: 1, Keep: true, DeleteHooks: true}, enlisting(Member{Node: "b", AllowDataLoss: true}), Member{Node: "b", AllowDataLoss: true}},
		"Enlist keeps the past":                 {Member{Applied: "a", Finished: "b", FromSecret: true, Handover: &Handover{}}, enlisting(Member{}), Member{Applied: "a", Finished: "b", FromSecret: true, Handover: &Handover{}}},
		"Enlist keeps earlier PVCs":             {Member{Claims: []string{"b", "c"}}, enlisting(Member{CreateOnly: true, Claims: []string{"a", "b"}}), Member{CreateOnly: true, Claims: []string{"a", "b", "c"}}},
		"only a create-only object has PVCs":    {Member{CreateOnly: true, Claims: []string{"a"}}, enlisting(Member{Claims: []string{"b"}}), Member{}},
		"a generated password keeps its PVCs":   {Member{Random: true, Claims: []string{"a"}}, enlisting(Member{}), Member{Random: true, Claims: []string{"a"}}},
		"a write ends FromSecret":               {Member{FromSecret: true}, func(inv *Inventory) { inv.SetFromSecret(id, false) }, Member{}},
		"an arrival":                            {Member{}, func(inv *Inventory) { inv.SetArrived(id, "t") }, Member{Arrived: true, ArrivedAs: "t"}},
		"an arrival that Applied already tells": {Member{Applied: "a"}, func(inv *Inventory) { inv.SetArrived(id, "t") }, Member{Applied: "a", ArrivedAs: "t"}},
		"a handover drops a Job's result":       {Member{Finished: "a"}, func(inv *Inventory) { inv.Handovers().Begin(id, Handover{From: "old"}) }, Member{Handover: &Handover{From: "old"}}},
		"the end of a handover":                 {Member{Handover: &Handover{}}, func(inv *Inventory) { inv.Handovers().End(id) }, Member{}},
		"a user that is listed already":         {Member{Users: []resource.ID{other}}, func(inv *Inventory) { inv.AddUser(id, other) }, Member{Users: []resource.ID{other}}},
		"a content":                             {Member{}, func(inv *Inventory) { inv.AddContent(id, other) }, Member{Contents: []resource.ID{other}}},
		"an object that has no entry":           {Member{}, func(inv *Inventory) { inv.SetControlled(other, true) }, Member{}},
	} {
		inv := open(t, nil)
		c.before.ID, c.want.ID = id, id
		inv.members[id] = c.before
		c.edit(inv)
		table.Equal(t, name, inv.Members(), []Member{c.want})
		table.Equal(t, name+": needs a write", inv.edits > 0, !cmp.Equal(c.before, c.want))
	}
}
