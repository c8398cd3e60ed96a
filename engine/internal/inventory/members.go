package inventory

import (
	"maps"
	"reflect"
	"slices"

	"github.com/stateengine/stateengine/resource"
)

// Member returns an object's entry, and whether it has one.
func (inv *Inventory) Member(id resource.ID) (Member, bool) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	m, ok := inv.members[id]
	return m, ok
}

// Members returns every entry, sorted.
func (inv *Inventory) Members() []Member {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	return inv.sorted()
}

// Matching returns, sorted, the entries that match accepts.
func (inv *Inventory) Matching(match func(Member) bool) (members []Member) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	for _, m := range inv.members {
		if match(m) {
			members = append(members, m)
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return a.Compare(b.ID) })
	return members
}

func (inv *Inventory) sorted() []Member {
	members := slices.AppendSeq(make([]Member, 0, len(inv.members)), maps.Values(inv.members))
	slices.SortFunc(members, func(a, b Member) int { return a.Compare(b.ID) })
	return members
}

// Enlist gives an object an entry with the settings of its node, and keeps what
// an existing entry has recorded of the object's past.
func (inv *Inventory) Enlist(settings Member) {
	inv.edit(settings.ID, true, func(m *Member) {
		m.Version, m.Node, m.Rank, m.Helm = settings.Version, settings.Node, settings.Rank, ""
		m.Keep, m.AllowDataLoss = settings.Keep, settings.AllowDataLoss
		m.AllowDowntime, m.Drain = settings.AllowDowntime, settings.Drain
		m.CreateOnly, m.DeleteHooks = settings.CreateOnly, settings.DeleteHooks
		m.FromSecret, m.Adopted = m.FromSecret || settings.FromSecret, m.Adopted || settings.Adopted
		m.Random = m.Random || settings.Random // A chart that looks its password up generates it only once.
		// PVCs stay listed after their workload has left, since they outlive it.
		claims := slices.Concat(m.Claims, settings.Claims)
		slices.Sort(claims)
		m.Claims = nil
		if m.CreateOnly || m.Random {
			m.Claims = slices.Compact(claims)
		}
	})
}

// Drop removes an object's entry.
func (inv *Inventory) Drop(id resource.ID) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	if _, ok := inv.members[id]; ok {
		delete(inv.members, id)
		inv.edits++
	}
}

// The methods below each record one field of a Member, and do nothing for an object that has no entry.

// SetControlled records whether the object has a controller reference to the graph's owner.
func (inv *Inventory) SetControlled(id resource.ID, controlled bool) {
	inv.edit(id, false, func(m *Member) { m.Controlled = controlled })
}

// SetFromSecret records whether the object, as just written, has fields that were built from a Secret.
func (inv *Inventory) SetFromSecret(id resource.ID, fromSecret bool) {
	inv.edit(id, false, func(m *Member) { m.FromSecret = fromSecret })
}

// SetApplied records the target for which the object's Change hooks have begun.
func (inv *Inventory) SetApplied(id resource.ID, target string) {
	inv.edit(id, false, func(m *Member) { m.Applied = target })
}

// SetArrived records that the object has been created, and the target with which it is ready, if that is known.
func (inv *Inventory) SetArrived(id resource.ID, target string) {
	inv.edit(id, false, func(m *Member) { m.Arrived, m.ArrivedAs = m.Applied == "", target })
}

// SetFinished records the target with which a Job completed, or "" if it has not.
func (inv *Inventory) SetFinished(id resource.ID, target string) {
	inv.edit(id, false, func(m *Member) { m.Finished = target })
}

// SetSwitching records whether a Service's endpoints may still have to follow its selector.
func (inv *Inventory) SetSwitching(id resource.ID, switching bool) {
	inv.edit(id, false, func(m *Member) { m.Switching = switching })
}

// AddContent records that deleting the object would also delete kept, which is no longer listed.
func (inv *Inventory) AddContent(id, kept resource.ID) {
	inv.edit(id, false, func(m *Member) { m.Contents = with(m.Contents, kept) })
}

// AddUser records that kept, which is no longer listed, uses the object.
func (inv *Inventory) AddUser(id, kept resource.ID) {
	inv.edit(id, false, func(m *Member) { m.Users = with(m.Users, kept) })
}

// with returns list with item in it, and leaves the array of list as it is.
func with[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(slices.Clip(list), item)
}

func (inv *Inventory) edit(id resource.ID, create bool, edit func(*Member)) {
	inv.mu.Lock()
	defer inv.mu.Unlock()
	var listed bool
	if inv.before, listed = inv.members[id]; !listed && !create {
		return
	}
	inv.after = inv.before
	inv.after.ID = id
	edit(&inv.after)
	if !reflect.DeepEqual(&inv.before, &inv.after) {
		inv.members[id] = inv.after
		inv.edits++
	}
}

// Handovers returns the records of recreates.
func (inv *Inventory) Handovers() Handovers { return Handovers{inv} }

// SetGenerated records the keys of a Secret whose values were generated once.
func SetGenerated(inv *Inventory, id resource.ID, keys []string) {
	inv.edit(id, false, func(m *Member) {
		if m.Generated = nil; len(keys) > 0 {
			m.Generated = keys
		}
	})
}

// ForgetArrival undoes SetArrived, for a run that does not keep that record up to date.
func ForgetArrival(inv *Inventory, id resource.ID) {
	inv.edit(id, false, func(m *Member) { m.Arrived, m.ArrivedAs = false, "" })
}
