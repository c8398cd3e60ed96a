package charts

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/stateengine/stateengine/graph/spec/internal/document"
	"github.com/stateengine/stateengine/graph/spec/internal/input"
	"github.com/stateengine/stateengine/graph/spec/internal/manifest"
	"github.com/stateengine/stateengine/internal/object"
	"github.com/stateengine/stateengine/internal/prose"
	"github.com/stateengine/stateengine/internal/release"
	"github.com/stateengine/stateengine/resource"
)

// helmRevision is the part of Helm's record of a revision that a takeover needs. It holds secret values.
type helmRevision struct {
	Version int `json:"version"`
	Info    struct {
		Status string `json:"status"`
	} `json:"info"`
	Chart struct {
		Metadata struct {
			Name    string `json:"name"`
			Version string `json:"version"`
		} `json:"metadata"`
		Templates []struct {
			Name string `json:"name"`
			Data []byte `json:"data"`
		} `json:"templates"`
	} `json:"chart"`
	Config   map[string]any `json:"config"`
	Manifest string         `json:"manifest"`
}

// meetHelm looks for a Helm release of the same name, and makes the revision one that takes it over.
func (r *Release) meetHelm(warn func(format string, args ...any)) error {
	takesOver := r.stored.Revision == 0 || r.stored.FromHelm
	if !takesOver && !r.env.ForgetHelm {
		return nil
	}
	records, err := r.helmRecords()
	if apierrors.IsForbidden(err) && !r.request.Adopt && !r.env.ForgetHelm {
		return nil // An install needs no access to Secrets, and the engine refuses each object that is Helm's.
	} else if err != nil {
		return fmt.Errorf("reading Helm's record of the release: %w", err)
	}
	for _, record := range records {
		if r.env.ForgetHelm {
			r.model.Helm.Records = append(r.model.Helm.Records, release.Object{ID: object.IDOf(record), Version: "v1"})
		}
	}
	if !takesOver {
		return nil
	}
	revisions, err := currentRevisions(records)
	if err != nil {
		return err
	}
	if r.model.Helm.Objects, err = r.helmObjects(revisions); err != nil || len(r.model.Helm.Objects) == 0 || r.stored.Revision > 0 {
		return err
	}
	r.takeOver(revisions[0], warn)
	return nil
}

func (r *Release) takeOver(last helmRevision, warn func(format string, args ...any)) {
	differing := differingKeys("", last.Config, r.request.Values)
	same := len(differing) == 0 && last.hasChart(r.request.Chart.Info())
	r.record.Revision, r.record.Install = last.Version+1, false
	r.record.Progress, r.policy = release.Progress{Pending: true, FromHelm: true}, keep
	if !same || last.Info.Status != "deployed" {
		r.record.Renews, r.policy = true, renew
	}
	if len(differing) > 0 {
		warn("the values differ from those of the Helm release %s, in %s: helm get values %[1]s -n %[3]s shows Helm's",
			r.request.Name, prose.List(differing, 10), r.request.Namespace)
	}
	if strings.HasPrefix(last.Info.Status, "pending") {
		warn("the Helm release %s is %s: make sure that Helm is not at work on it", r.request.Name, last.Info.Status)
	}
}

// helmRecords lists the objects in which Helm stores the release, the newest first.
func (r *Release) helmRecords() ([]*unstructured.Unstructured, error) {
	if len(validation.IsValidLabelValue(r.request.Name))+len(validation.IsDNS1123Label(r.request.Namespace)) > 0 {
		return nil, nil
	}
	kind := object.Secret.Kind
	if strings.HasPrefix(os.Getenv("HELM_DRIVER"), "configmap") {
		kind = object.ConfigMap.Kind
	}
	found, err := r.env.Renderer.Read(r.env.Context, release.Query{APIVersion: "v1", Kind: kind, Namespace: r.request.Namespace, Labels: "owner=helm,name=" + r.request.Name})
	found = slices.DeleteFunc(found, func(u *unstructured.Unstructured) bool { return !release.IsHelmRecord(u) })
	number := func(u *unstructured.Unstructured) int64 { return object.Ordinal(object.Label(u, "version"), "") }
	slices.SortFunc(found, func(a, b *unstructured.Unstructured) int { return cmp.Compare(number(b), number(a)) })
	return found, err
}

// currentRevisions returns the revision that is deployed and the later ones, which may have made objects before they failed.
func currentRevisions(records []*unstructured.Unstructured) (revisions []helmRevision, err error) {
	for _, record := range records {
		encoded := object.String(record, "data", "release")
		if record.GetKind() == object.Secret.Kind {
			encoded, _ = plainData(record)["release"].(string)
		}
		var revision helmRevision
		if text, err := release.Unpack(encoded); err != nil || json.Unmarshal(text, &revision) != nil {
			return nil, fmt.Errorf("the record in which Helm stores the release, %s, is damaged: restore it or delete it", object.IDOf(record))
		}
		if revision.Info.Status == "uninstalled" {
			break
		}
		if revisions = append(revisions, revision); revision.Info.Status == "deployed" {
			break
		}
	}
	return revisions, nil
}

// helmObjects returns the objects of the revisions that exist and are still the Helm release's.
func (r *Release) helmObjects(revisions []helmRevision) (objects []release.Object, err error) {
	decoder, seen := manifest.Decoder{Parser: document.Parser{Report: &document.Report{}}}, map[resource.ID]bool{}
	var named []manifest.Object
	for _, revision := range revisions {
		for _, text := range r.request.Chart.Split(revision.Manifest) {
			decoded, _ := decoder.Decode([]input.File{{Data: []byte(text)}})
			for _, o := range decoded {
				if id := r.id(o.Unstructured); !seen[id] {
					seen[id], named = true, append(named, o)
				}
			}
		}
	}
	lives := make([]*unstructured.Unstructured, len(named))
	var reads errgroup.Group
	reads.SetLimit(16)
	for i, o := range named {
		reads.Go(func() (err error) {
			lives[i], err = r.newView().live(r.inServedVersion(o.Unstructured))
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	for _, live := range lives {
		if live != nil && release.HelmKey(live) == r.record.Key() {
			objects = append(objects, release.Object{ID: object.IDOf(live), Version: live.GroupVersionKind().Version})
		}
	}
	return objects, nil
}

// inServedVersion names an object in a version that the cluster has, since an old release may name one that is gone.
func (r *Release) inServedVersion(u *unstructured.Unstructured) *unstructured.Unstructured {
	capabilities, _ := r.env.Renderer.Capabilities(r.env.Context) // Helm's record has just been read with them.
	gvk := u.GroupVersionKind()
	if !slices.Contains(capabilities.APIs, u.GetAPIVersion()+"/"+gvk.Kind) {
		for _, api := range capabilities.APIs {
			if parts := strings.Split(api, "/"); len(parts) == 3 && parts[0] == gvk.Group && parts[2] == gvk.Kind {
				gvk.Version = parts[1]
			}
		}
	}
	return object.Stub(gvk, u.GetNamespace(), u.GetName())
}

func (h helmRevision) hasChart(info release.Info) bool {
	templates := map[string][]byte{}
	for _, template := range h.Chart.Templates {
		templates[template.Name] = template.Data
	}
	return h.Chart.Metadata.Name == info.Name && h.Chart.Metadata.Version == info.Version && maps.EqualFunc(templates, info.Templates, bytes.Equal)
}

// differingKeys returns the paths at which two sets of values differ. A value that is not known yet is taken to be the same.
func differingKeys(prefix string, a, b map[string]any) (paths []string) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		inA, aIsMap := a[key].(map[string]any)
		inB, bIsMap := b[key].(map[string]any)
		switch {
		case (aIsMap || a[key] == nil) && (bIsMap || b[key] == nil):
			paths = append(paths, differingKeys(prefix+key+".", inA, inB)...)
		case b[key] != resource.Unknown && digest(a[key]) != digest(b[key]):
			paths = append(paths, prefix+key)
		}
	}
	return paths
}
