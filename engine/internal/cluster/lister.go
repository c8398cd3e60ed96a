package cluster

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// lister decodes an unstructured list once. The usual decoder builds every item
// twice and scans it several times more, which is the largest cost of a run
// that changes nothing.
type lister struct {
	client.Reader
	mapper meta.RESTMapper
	rest   rest.Interface
}

// NewLister returns a reader that answers as c does, which was made from config and httpClient.
func NewLister(c client.Client, config *rest.Config, httpClient *http.Client) (client.Reader, error) {
	raw, err := rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), httpClient)
	return lister{c, c.RESTMapper(), raw}, err
}

func (l lister) List(ctx context.Context, into client.ObjectList, opts ...client.ListOption) error {
	list, ok := into.(*unstructured.UnstructuredList)
	if !ok {
		return l.Reader.List(ctx, into, opts...)
	}
	gvk := list.GroupVersionKind()
	gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	mapping, err := l.mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return err
	}
	prefix, options := "/apis", (&client.ListOptions{}).ApplyOptions(opts)
	if gvk.Group == "" {
		prefix = "/api"
	}
	result := l.rest.Get().AbsPath(prefix, gvk.Group, gvk.Version).
		NamespaceIfScoped(options.Namespace, mapping.Scope.Name() == meta.RESTScopeNameNamespace).Resource(mapping.Resource.Resource).
		SpecificallyVersionedParams(options.AsListOptions(), metav1.ParameterCodec, metav1.SchemeGroupVersion).
		SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw() // Its error is the one above.
	var content map[string]any
	if err := utiljson.Unmarshal(body, &content); err != nil {
		return fmt.Errorf("reading a list of %s: %w", gvk.Kind, err)
	}
	// To take any other answer for an empty list would make every object look missing.
	items, isList := content["items"].([]any)
	if value, present := content["items"]; !present || !isList && value != nil {
		return fmt.Errorf("reading a list of %s: the answer has no items", gvk.Kind)
	}
	delete(content, "items")
	list.Object, list.Items = content, make([]unstructured.Unstructured, len(items))
	for i, item := range items {
		u := &list.Items[i]
		if u.Object, ok = item.(map[string]any); !ok {
			return fmt.Errorf("reading a list of %s: an item is no object", gvk.Kind)
		}
		if u.GetKind() == "" { // Items of a built-in kind leave it to the list.
			u.SetGroupVersionKind(gvk)
		}
	}
	return nil
}
