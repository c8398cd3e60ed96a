// Package cluster is the engine's access to the API server: guarded writes,
// dry runs, reads in bulk, watches, and what each failure means.
package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/resource"
)

// Client reads past any cache, and writes only while its guard allows.
type Client struct {
	guarded guarded
	writer  client.Client
}

// New returns a Client that reads through reader and asks guard before each write through c.
func New(c client.Client, reader client.Reader, guard func(context.Context) error) *Client {
	g := guarded{Client: c, reader: reader, guard: guard}
	return &Client{guarded: g, writer: client.WithFieldOwner(g, object.FieldManager)}
}

// DryRun returns a Client whose writes are only checked by the server.
func (c *Client) DryRun() *Client {
	return &Client{guarded: c.guarded, writer: client.WithFieldOwner(client.NewDryRunClient(c.guarded.Client), object.FieldManager)}
}

// Raw is the same access for code that brings its own types, such as hooks.
func (c *Client) Raw() client.Client { return c.guarded }

// Stub returns an object that has only its identity.
func Stub(gvk schema.GroupVersionKind, namespace, name string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(gvk)
	u.SetNamespace(namespace)
	u.SetName(name)
	return u
}

func stubOf(u *unstructured.Unstructured) *unstructured.Unstructured {
	return Stub(u.GroupVersionKind(), u.GetNamespace(), u.GetName())
}

// V1 is the kind in version v1, in which Kubernetes serves all the kinds that the engine reads by itself.
func V1(kind schema.GroupKind) schema.GroupVersionKind { return kind.WithVersion("v1") }

// Get returns an object, or nil if it is missing or its kind is not served.
func (c *Client) Get(ctx context.Context, gvk schema.GroupVersionKind, id resource.ID) (*unstructured.Unstructured, error) {
	u := Stub(gvk, id.Namespace, id.Name)
	switch err := c.guarded.Get(ctx, client.ObjectKeyFromObject(u), u); {
	case apierrors.IsNotFound(err) || meta.IsNoMatchError(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return u, nil
}

// List returns the objects of a kind in a namespace, or in all if it is "".
func (c *Client) List(ctx context.Context, gvk schema.GroupVersionKind, namespace string, options ...client.ListOption) ([]*unstructured.Unstructured, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(listOf(gvk))
	if err := c.guarded.List(ctx, list, append(options, client.InNamespace(namespace))...); err != nil {
		return nil, err
	}
	items := make([]*unstructured.Unstructured, len(list.Items))
	for i := range items {
		items[i] = &list.Items[i]
	}
	return items, nil
}

// ListMetadata is List without the bodies.
func (c *Client) ListMetadata(ctx context.Context, gvk schema.GroupVersionKind, namespace string, options ...client.ListOption) (*metav1.PartialObjectMetadataList, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(listOf(gvk))
	return list, c.guarded.List(ctx, list, append(options, client.InNamespace(namespace))...)
}

func listOf(gvk schema.GroupVersionKind) schema.GroupVersionKind {
	gvk.Kind += "List"
	return gvk
}

// Apply applies body over live, and fails with a conflict if live is out of
// date. With a nil live it creates, and fails with a conflict if the object exists.
func (c *Client) Apply(ctx context.Context, body, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	u := body.DeepCopy()
	if live == nil {
		// The server ignores the version when it creates, and no stored object
		// has this one. A plain create would record its fields as an update's,
		// which later applies could not remove.
		u.SetResourceVersion("1")
	} else {
		u.SetUID(live.GetUID())
		u.SetResourceVersion(live.GetResourceVersion())
	}
	if err := c.apply(ctx, u); err != nil {
		return nil, err
	}
	return u, nil
}

// apply escapes the characters that JSON allows and YAML does not. The server
// reads an apply as YAML, and would refuse them, or turn them into a space.
func (c *Client) apply(ctx context.Context, u *unstructured.Unstructured) error {
	notYAML := func(r rune) bool { return r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff }
	plain := true
	object.EachString(u.Object, func(s string) { plain = plain && !strings.ContainsFunc(s, notYAML) })
	if plain {
		return c.writer.Apply(ctx, client.ApplyConfigurationFromUnstructured(u), client.ForceOwnership)
	}
	text, err := json.Marshal(u.Object)
	if err != nil {
		return err
	}
	var escaped []byte
	for _, r := range string(text) {
		if notYAML(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	return c.writer.Patch(ctx, u, client.RawPatch(types.ApplyPatchType, escaped), client.ForceOwnership)
}

// Create creates an object that no node declares.
func (c *Client) Create(ctx context.Context, body *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	u := body.DeepCopy()
	return u, c.writer.Create(ctx, u)
}

// Update replaces live with body, and fails with a conflict if live is out of date.
func (c *Client) Update(ctx context.Context, body, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	u := body.DeepCopy()
	u.SetUID(live.GetUID())
	u.SetResourceVersion(live.GetResourceVersion())
	return u, c.writer.Update(ctx, u)
}

// Edit patches live with the changes that edit makes to a copy of it, if any,
// and fails with a conflict if live is out of date.
func (c *Client) Edit(ctx context.Context, live *unstructured.Unstructured, edit func(*unstructured.Unstructured)) (*unstructured.Unstructured, error) {
	u := live.DeepCopy()
	edit(u)
	if data, err := client.MergeFrom(live).Data(u); err != nil || string(data) == "{}" {
		return live, err
	}
	return u, c.writer.Patch(ctx, u, client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{}))
}

// Relabel gives live exactly the labels want. Unlike Edit it names only the
// UID, so that it does not lose races with status updates.
func (c *Client) Relabel(ctx context.Context, live *unstructured.Unstructured, want map[string]string) error {
	changes := map[string]*string{}
	have := live.GetLabels()
	for key := range have {
		if _, stays := want[key]; !stays {
			changes[key] = nil
		}
	}
	for key, value := range want {
		if old, ok := have[key]; !ok || old != value {
			changes[key] = &value
		}
	}
	if len(changes) == 0 {
		return nil
	}
	type metadata struct {
		UID    types.UID          `json:"uid"`
		Labels map[string]*string `json:"labels"`
	}
	patch, err := json.Marshal(map[string]metadata{"metadata": {live.GetUID(), changes}})
	if err != nil {
		return err
	}
	err = c.writer.Patch(ctx, stubOf(live), client.RawPatch(types.MergePatchType, patch))
	if apierrors.IsInvalid(err) && len(Causes(err)) == 1 && Causes(err)[0] == "metadata.uid" {
		return nil // The object was replaced by another of its name.
	}
	return client.IgnoreNotFound(err)
}

// Delete deletes live, and never another object that has taken its name.
func (c *Client) Delete(ctx context.Context, live *unstructured.Unstructured, propagation metav1.DeletionPropagation) error {
	uid := live.GetUID()
	return c.delete(ctx, live, propagation, client.Preconditions{UID: &uid})
}

// DeleteUnchanged is Delete for when the reason to delete lies in live itself,
// such as its labels or owners. It fails with a conflict if live is out of date.
func (c *Client) DeleteUnchanged(ctx context.Context, live *unstructured.Unstructured, propagation metav1.DeletionPropagation) error {
	uid, version := live.GetUID(), live.GetResourceVersion()
	return c.delete(ctx, live, propagation, client.Preconditions{UID: &uid, ResourceVersion: &version})
}

func (c *Client) delete(ctx context.Context, live *unstructured.Unstructured, propagation metav1.DeletionPropagation, only client.Preconditions) error {
	return client.IgnoreNotFound(c.writer.Delete(ctx, stubOf(live), only, client.PropagationPolicy(propagation)))
}

// Propagation is how to delete an object of a kind along with its children.
// Workloads go in the foreground, so that gone means that their pods are too.
// Anything else does not, since that would take its children while its own
// finalizer may still need them.
func Propagation(kind schema.GroupKind) metav1.DeletionPropagation {
	if _, hasPods := object.TemplatePath(kind); hasPods && kind != object.Pod {
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}

// HasStatus tells whether the kind of live has a status subresource.
func (c *Client) HasStatus(ctx context.Context, live *unstructured.Unstructured) (bool, error) {
	switch err := c.guarded.Client.SubResource("status").Get(ctx, stubOf(live), stubOf(live)); {
	case apierrors.IsNotFound(err):
		return false, nil
	case err != nil && Transient(err):
		return false, err
	}
	// If the answer is forbidden, waiting is the safe side.
	return true, nil
}
