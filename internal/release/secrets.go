package release

import (
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// KnownSecrets has the data of Secrets as one rendering of a chart knows it. It is safe for concurrent use.
type KnownSecrets struct {
	mu sync.Mutex
	// digests has, for each Secret, a digest of each value.
	digests map[resource.ID]map[string]string
	// newer has, for each Secret that a run has found, the keys that someone had set since the rendering.
	newer map[resource.ID][]string
}

// Note records a Secret, which is nil if it is missing, unless it is known already.
func (k *KnownSecrets) Note(id resource.ID, live *unstructured.Unstructured) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.digests[id] != nil {
		return
	}
	if k.digests == nil {
		k.digests = map[resource.ID]map[string]string{}
	}
	k.digests[id] = map[string]string{}
	for key, value := range object.Strings(live, "data") {
		k.digests[id][key] = object.Digest(value)
	}
}

// Had tells whether a Secret had this value under the key when it was noted.
func (k *KnownSecrets) Had(id resource.ID, key, value string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.digests[id][key] == object.Digest(value)
}

// SetNewer records that a Secret exists, and which of its keys have values that the rendering does not know.
func (k *KnownSecrets) SetNewer(id resource.ID, keys []string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.newer == nil {
		k.newer = map[resource.ID][]string{}
	}
	k.newer[id] = keys
}

// Newer returns the keys that were last recorded for a Secret, and whether it has existed since the rendering.
func (k *KnownSecrets) Newer(id resource.ID) (keys []string, existed bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	keys, existed = k.newer[id]
	return keys, existed
}
