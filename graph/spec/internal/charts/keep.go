package charts

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/graph/spec/internal/document"
	"github.com/stateengine/stateengine/graph/spec/internal/manifest"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// shortestTraced is the length from which a random text is not taken to stand in a field by chance.
const shortestTraced = 5

// settle returns the trial's objects, with the generated values that the policy keeps.
func (t *trial) settle(p policy) ([]Object, error) {
	lives, missing, err := t.liveObjects(p)
	if err != nil {
		return nil, err
	}
	// What is still to be written has to fit what was written before, such as a URL with the password in it.
	var again rebuilding
	if len(lives) > 0 && (missing || p != keep) {
		again = t.rebuild(lives, p)
	}
	objects := make([]Object, len(t.objects))
	for i, o := range t.objects {
		id := t.id(o.Unstructured)
		if generated := t.generated[id]; generated != nil {
			o.Unstructured = o.DeepCopy()
			generated.take(o.Unstructured, again.objects[id])
			if p == keep || p == keepSecrets && o.Kind() == object.Secret {
				again.keepLive(generated, id, o.Unstructured, lives[id])
			}
		}
		fresh := t.random[id]
		if again.objects != nil {
			fresh = again.renewed[id]
		}
		objects[i] = Object{Object: o, Generated: t.random[id].pointers(o.Object, nil), Fresh: fresh.pointers(o.Object, nil)}
	}
	return objects, nil
}

// liveObjects reads the objects that have generated fields. missing tells that the cluster lacks one of those fields.
func (t *trial) liveObjects(p policy) (lives map[resource.ID]*unstructured.Unstructured, missing bool, err error) {
	lives = map[resource.ID]*unstructured.Unstructured{}
	for id, u := range t.byID(t.rendering) {
		if t.generated[id] == nil || p == renew {
			continue
		}
		live, err := t.live(u)
		if t.goesOnWithout(err) {
			continue // It is taken to be there, so that other objects keep what they derive from it.
		} else if err != nil {
			return nil, false, err
		}
		// Helm does not mark its hooks as its own.
		if live == nil || !t.owned(live) && !t.request.Adopt {
			missing = true
			continue
		}
		if lives[id] = live.DeepCopy(); id.GroupKind() == object.Secret {
			lives[id].Object["stringData"] = plainData(live)
		}
		t.generated[id].edit(u.Object, lives[id].Object, func(own, other any) any {
			missing = missing || other == nil
			return own
		})
	}
	return lives, missing, nil
}

// rebuilding is a rendering with the random values that could be read back from the live objects.
type rebuilding struct {
	objects map[resource.ID]*unstructured.Unstructured
	// renewed has the fields that depend on a value which is lost, such as the checksum of a Secret that someone has deleted.
	renewed map[resource.ID]fieldSet
	// readBack are the values that were found, and uncertain has the fields that depend on any other, or on the time.
	// They are only set if the text around a random value may have changed.
	readBack  []string
	uncertain map[resource.ID]fieldSet
}

func (t *trial) rebuild(lives map[resource.ID]*unstructured.Unstructured, p policy) (again rebuilding) {
	c := t.conditions
	traced, found, lost := t.trace(lives, p)
	c.tape, c.hidden = traced, nil
	rebuilt, err := t.render(c)
	if err != nil {
		return again // The chart cannot go on from what is there, so what is missing gets new values.
	}
	again.objects = t.byID(rebuilt)
	if len(lost) > 0 {
		c.tape = traced.without(lost)
		if other, err := t.render(c); err == nil {
			again.renewed = t.compare(rebuilt, other, true)
		}
	}
	if p != keepSecrets || len(found) == 0 {
		return again
	}
	others := maps.Clone(rebuilt.calls)
	maps.DeleteFunc(others, func(key string, _ bool) bool { return found[key] != nil && !lost[key] })
	c.tape, c.now = traced.without(others), t.now.Add(-timeShift)
	if other, err := t.render(c); err == nil {
		again.readBack, again.uncertain = slices.Concat(slices.Collect(maps.Values(found))...), t.compare(rebuilt, other, true)
	}
	return again
}

// keepLive gives the generated fields of u their live values. A field whose random parts are the live ones already
// stays as it is, so that a URL keeps its password and still gets a new host.
func (r rebuilding) keepLive(generated fieldSet, id resource.ID, u, live *unstructured.Unstructured) {
	if live != nil {
		generated.edit(u.Object, live.Object, func(own, other any) any {
			parts := r.partsOf(own)
			if other == nil || len(parts) > 0 && slices.Equal(parts, r.partsOf(other)) {
				return own
			}
			return other
		})
	}
	r.uncertain[id].take(u, live)
	r.renewed[id].take(u, r.objects[id])
}

// partsOf returns the values that were read back and stand in a field, which may be in base64.
func (r rebuilding) partsOf(field any) []string {
	text, _ := field.(string)
	decoded, _ := base64.StdEncoding.DecodeString(text) // What cannot be decoded shows nothing.
	return slices.DeleteFunc(slices.Clone(r.readBack), func(part string) bool {
		return len(part) < shortestTraced || !strings.Contains(text, part) && !strings.Contains(string(decoded), part)
	})
}

// sighting is a generated text, and what the cluster has in its place, which may be nothing.
type sighting struct{ rendered, live string }

// trace returns the tape with the results that an earlier rendering had, as far as the live objects show them.
// found has those by call, and lost are the calls whose results would stand only in fields that the cluster lacks.
func (t *trial) trace(lives map[resource.ID]*unstructured.Unstructured, p policy) (traced *tape, found map[string][]string, lost map[string]bool) {
	sightings := t.sightings(lives)
	traced, found, lost = &tape{results: maps.Clone(t.tape.results)}, map[string][]string{}, map[string]bool{}
	certificateLost := p == finish
	for key := range t.calls {
		parts := slices.Clone(t.tape.results[key])
		for i, part := range parts {
			earlier, used := findEarlier(part, sightings)
			if earlier != "" {
				parts[i], found[key] = earlier, append(found[key], earlier)
			} else if used {
				lost[key], certificateLost = true, certificateLost || len(parts) > 1
			}
		}
		traced.results[key] = parts
	}
	// A certificate fits only its own CA, whose key is seldom stored. So all stay, or all are new.
	for key := range t.calls {
		if certificateLost && len(t.tape.results[key]) > 1 {
			traced.results[key], lost[key] = t.tape.results[key], true
		}
	}
	return traced, found, lost
}

// sightings lists the random texts of the rendering, those of Secrets first, each also with its base64 decoded.
func (t *trial) sightings(lives map[resource.ID]*unstructured.Unstructured) []sighting {
	var secrets, others []sighting
	for _, o := range t.objects {
		id, list := t.id(o.Unstructured), &others
		if o.Kind() == object.Secret {
			list = &secrets
		}
		var live map[string]any
		if lives[id] != nil {
			live = lives[id].Object
		}
		t.random[id].edit(o.Object, live, func(own, other any) any {
			rendered, _ := own.(string)
			actual, _ := other.(string)
			*list = append(*list, sighting{rendered, actual})
			if decoded, err := base64.StdEncoding.DecodeString(rendered); err == nil {
				decodedActual, _ := base64.StdEncoding.DecodeString(actual) // What cannot be decoded shows nothing.
				*list = append(*list, sighting{string(decoded), string(decodedActual)})
			}
			return own
		})
	}
	return append(secrets, others...)
}

// findEarlier returns what the cluster has where the rendering has a random text, and whether the rendering has that anywhere.
func findEarlier(text string, sightings []sighting) (earlier string, used bool) {
	for _, s := range sightings {
		at := strings.Index(s.rendered, text)
		if at < 0 || len(text) < shortestTraced && s.rendered != text {
			continue
		}
		used = true
		rest, samePrefix := strings.CutPrefix(s.live, s.rendered[:at])
		between, sameSuffix := strings.CutSuffix(rest, s.rendered[at+len(text):])
		switch {
		case samePrefix && sameSuffix && between != "":
			return between, true
		case len(s.live) == len(s.rendered):
			// The field has other random texts too, and each is as long as it was.
			return s.live[at : at+len(text)], true
		}
	}
	return "", used
}

// keepsRandomValues tells whether an object has random values, and is never updated.
func (t *trial) keepsRandomValues(o manifest.Object) bool {
	if t.random[t.id(o.Unstructured)] == nil {
		return false
	}
	isAnnotated := manifest.ReadMarks(o, &document.Report{}).State == resource.CreateOnly
	return isAnnotated || object.MarkedToLeaveAlone(o.Unstructured) != "" || t.request.CreateOnly != nil && t.request.CreateOnly(o)
}
