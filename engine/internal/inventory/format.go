package inventory

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/stateengine/stateengine/hooks"
	"github.com/stateengine/stateengine/internal/model"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/release"
	"github.com/stateengine/stateengine/resource"
)

// Format 1. Clusters store all of this, so it may only be added to; anything
// that an older engine must not ignore needs a new format number.
const (
	format           = "1"
	formatAnnotation = "stateengine.dev/format"
	plainKey         = "inventory.json"
	gzipKey          = "inventory.json.gz"
	// plainLimit is the size up to which the inventory stays readable with kubectl.
	plainLimit = 64 << 10
	// unpackedLimit is far above what the most objects of a graph can take.
	unpackedLimit = 256 << 20

	// IDLabel is on every ApplySet parent.
	IDLabel = "applyset.kubernetes.io/id"

	toolingAnnotation    = "applyset.kubernetes.io/tooling"
	kindsAnnotation      = "applyset.kubernetes.io/contains-group-kinds"
	namespacesAnnotation = "applyset.kubernetes.io/additional-namespaces"
)

// Summary is what the inventory knows about the graph as a whole.
type Summary struct {
	// Owner is the graph's owner, as in object.OwnerAnnotation.
	Owner string `json:"owner,omitempty"`
	// Revision is the last one with which the whole graph became ready.
	Revision string `json:"revision,omitempty"`
	// RevisionOutdated tells that a run has changed the graph since.
	RevisionOutdated bool `json:"revisionOutdated,omitempty"`
	// Last is nil unless the last run that changed the graph is in the history.
	Last *Run `json:"last,omitempty"`
	// HasHistory tells that Secrets may hold revisions, and HistoryRefused that the last attempt to store one failed.
	HasHistory     bool `json:"hasHistory,omitempty"`
	HistoryRefused bool `json:"historyRefused,omitempty"`
	// Destroyed tells that the members are only what a destroy has kept.
	Destroyed bool `json:"destroyed,omitempty"`
	// HookNamespaces are where hooks have run Jobs.
	HookNamespaces []string `json:"hookNamespaces,omitempty"`
	// Releases has the revision of each Helm chart. Package release reads them from here too.
	Releases []release.Record `json:"releases,omitempty"`
	// HookSets has, by id, the records of the groups with Helm or Argo CD hooks.
	HookSets map[string]HookSet `json:"hookSets,omitempty"`
	// Steps has the steps by id.
	Steps map[string]Step `json:"steps,omitempty"`
	// Guarded tells that a teardown has hooks or steps to run, and Fate is set once one has begun.
	Guarded bool `json:"guarded,omitempty"`
	Fate    Fate `json:"fate,omitempty"`
	// Sources counts, by base name, the files and folders that had objects.
	Sources map[string]int `json:"sources,omitempty"`
}

// Member is an object of the graph, with what a later run must know and the object does not show.
type Member struct {
	resource.ID
	// Version is the API version last used. Any served one will do if it is gone.
	Version string `json:"version"`
	Node    string `json:"node,omitempty"`
	// Rank orders deletion: a higher rank goes first.
	Rank          int  `json:"rank,omitempty"`
	Keep          bool `json:"keep,omitempty"`
	AllowDataLoss bool `json:"allowDataLoss,omitempty"`
	AllowDowntime bool `json:"allowDowntime,omitempty"`
	// Drain is the node's own drain time, in nanoseconds, if it has one.
	Drain       *time.Duration `json:"drain,omitempty"`
	DeleteHooks bool           `json:"deleteHooks,omitempty"`
	CreateOnly  bool           `json:"createOnly,omitempty"`
	// Controlled tells that the object was given a reference to the graph's owner.
	Controlled bool `json:"controlled,omitempty"`
	// FromSecret tells that the live object may have fields that were built from a Secret.
	FromSecret bool `json:"fromSecret,omitempty"`
	// Helm is the Helm release that has left the object to the graph for pruning.
	Helm string `json:"helm,omitempty"`
	// Random tells that a chart has generated a value of the Secret.
	Random bool `json:"random,omitempty"`
	// Claims are those of the workloads that use such a Secret, or a create-only one. A name
	// that ends in a dash stands for that prefix and an ordinal.
	Claims []string `json:"claims,omitempty"`
	// Adopted tells that the object was there before it was listed.
	Adopted bool `json:"adopted,omitempty"`
	// MadeIn is the revision that last created or recreated the object, if that is known.
	MadeIn int `json:"madeIn,omitempty"`
	// Inherited are the labels and annotations of other tools, as key=value, that the object still had once it was adopted.
	Inherited []string `json:"inherited,omitempty"`
	// SetBy maps a JSON pointer to the field manager that has set the field, where a write has since made the engine its owner.
	SetBy map[string]string `json:"setBy,omitempty"`
	// Users are the kept objects, no longer listed, whose pods use the object, or that name a create-only Secret.
	Users []resource.ID `json:"users,omitempty"`
	// Contents are the kept objects that deleting this Namespace, CRD or owner would take along.
	Contents []resource.ID `json:"shelters,omitempty"`
	// Applied is a digest of the fingerprint last written, if the object has
	// Change hooks: putting it back after its loss is then known to be no change.
	Applied string `json:"applied,omitempty"`
	// Arrived tells the same of an object with no such hooks, whatever its
	// fingerprint. Only Reconcile, which holds changes back and repairs losses, needs it.
	Arrived bool `json:"arrived,omitempty"`
	// ArrivedAs is the target with which Reconcile last saw the object ready.
	ArrivedAs string `json:"arrivedAs,omitempty"`
	// Generated are the keys of a Secret whose values were generated once.
	Generated []string `json:"generated,omitempty"`
	// Finished is a digest of the fingerprint with which a Job completed.
	Finished string `json:"finished,omitempty"`
	// Switching tells that a Service's endpoints, or a route's controller, may not have followed its last change yet.
	Switching bool      `json:"switching,omitempty"`
	Handover  *Handover `json:"handover,omitempty"`
}

// Handover is the record of a recreate, from before its first write to after its last.
type Handover struct {
	Kind resource.Handover `json:"kind"`
	// From is the object that is being replaced, and Selector its pod selector.
	From     types.UID `json:"from"`
	Selector string    `json:"selector,omitempty"`
	// Target is a digest of the desired object's fingerprint when the handover began.
	Target string `json:"target"`
	// Carried is the old object's replicas and ignored fields, as JSON.
	Carried string `json:"carried,omitempty"`
	// Volumes is the old StatefulSet's replicas, ordinals and volumeClaimTemplates, as JSON.
	Volumes string `json:"volumes,omitempty"`
	// Trusted is the target whose pods may get traffic with no gate: that of the old object, and then that which has passed.
	Trusted string `json:"trusted,omitempty"`
	// Gated tells that the replacement's pods have yet to pass beforeSwitch hooks.
	Gated bool `json:"gated,omitempty"`
	// Rejected tells that the object which is being replaced is an earlier attempt, whose pods did not pass theirs.
	Rejected bool `json:"rejected,omitempty"`
	// Pinned tells that a Service may select the pods of just one ReplicaSet, so that a rollout would empty it.
	Pinned bool `json:"pinned,omitempty"`
}

// IsUntested tells whether the live object with a UID is one whose pods have not passed their beforeSwitch hooks.
func (h Handover) IsUntested(live types.UID) bool {
	if live == h.From {
		return h.Rejected
	}
	return h.Gated
}

// Change is the progress of the hooks of one object or group through a change.
type Change struct {
	// Token is what hooks know the change by, and Target a digest of where it leads.
	Token  string `json:"token"`
	Target string `json:"target"`
	// Built has the targets of a group's members that are known only during the run.
	Built   map[string]string `json:"built,omitempty"`
	Install bool              `json:"install,omitempty"`
	// Passed are the hooks that have succeeded, and Owed the After points still to run.
	Passed []string      `json:"passed,omitempty"`
	Owed   []hooks.Point `json:"owed,omitempty"`
}

type document struct {
	Summary
	Members []Member          `json:"members"`
	Changes map[string]Change `json:"changes,omitempty"`
	// Drains has the start of each wait for the proxies, by object.
	Drains map[string]time.Time `json:"drains,omitempty"`
}

// ID is the identity of a graph's inventory.
func ID(graph, namespace string) resource.ID {
	return object.Ref(object.ConfigMap, namespace, model.InventoryPrefix+graph)
}

// SetID is a graph's ApplySet id, which KEP-3659 derives from its parent object.
func SetID(graph, namespace string) string {
	id := ID(graph, namespace)
	sum := sha256.Sum256([]byte(strings.Join([]string{id.Name, id.Namespace, id.Kind, id.Group}, ".")))
	return "applyset-" + base64.RawURLEncoding.EncodeToString(sum[:]) + "-v1"
}

// payload is the stored form of the document, by which two inventories can be compared.
func payload(u *unstructured.Unstructured) string {
	return object.String(u, "data", plainKey) + object.String(u, "binaryData", gzipKey)
}

func decode(u *unstructured.Unstructured, setID string) (doc document, err error) {
	if object.Label(u, IDLabel) != setID {
		return doc, fmt.Errorf("it lacks the label %s=%s, so it is not this graph's: choose another name for the graph", IDLabel, setID)
	}
	if found := object.Annotation(u, formatAnnotation); found != format {
		return doc, fmt.Errorf("it has format %q, and this version of stateengine reads format %s: upgrade stateengine", found, format)
	}
	var text io.Reader = strings.NewReader(payload(u))
	if object.String(u, "binaryData", gzipKey) != "" {
		text, err = gzip.NewReader(base64.NewDecoder(base64.StdEncoding, text))
	}
	if err == nil {
		err = json.NewDecoder(io.LimitReader(text, unpackedLimit)).Decode(&doc)
	}
	if err != nil {
		return doc, fmt.Errorf("it is damaged (%w): restore it, or delete it and apply the graph as it was last applied", err)
	}
	return doc, nil
}

// encode writes doc into u, and leaves others' labels and annotations alone.
func encode(u *unstructured.Unstructured, doc document, setID string) error {
	text, err := json.Marshal(doc)
	if err != nil {
		return err
	}
	delete(u.Object, "data")
	delete(u.Object, "binaryData")
	if len(text) <= plainLimit {
		object.Set(u, string(text), "data", plainKey)
	} else {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		if _, err := w.Write(text); err != nil {
			return err
		}
		if err := w.Close(); err != nil {
			return err
		}
		object.Set(u, base64.StdEncoding.EncodeToString(packed.Bytes()), "binaryData", gzipKey)
	}
	kinds, namespaces := map[string]bool{}, map[string]bool{}
	for _, m := range doc.Members {
		kinds[m.GroupKind().String()] = true
		namespaces[m.Namespace] = true
	}
	delete(namespaces, "")
	delete(namespaces, u.GetNamespace())
	object.Set(u, setID, "metadata", "labels", IDLabel)
	SetFinalizer(u, doc.Guarded)
	// With this an operator is woken when its inventory is lost.
	if unstructured.RemoveNestedField(u.Object, "metadata", "annotations", object.OwnerAnnotation); doc.Owner != "" {
		object.Set(u, doc.Owner, "metadata", "annotations", object.OwnerAnnotation)
	}
	for key, value := range map[string]string{
		formatAnnotation:     format,
		toolingAnnotation:    "stateengine/v" + format,
		kindsAnnotation:      strings.Join(slices.Sorted(maps.Keys(kinds)), ","),
		namespacesAnnotation: strings.Join(slices.Sorted(maps.Keys(namespaces)), ","),
	} {
		object.Set(u, value, "metadata", "annotations", key)
	}
	return nil
}
