package cluster

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// guarded is a client that reads through reader and asks guard before each write.
type guarded struct {
	client.Client
	reader client.Reader
	guard  guard
}

type guard func(context.Context) error

func (g guard) then(ctx context.Context, write func() error) error {
	if err := g(ctx); err != nil {
		return err
	}
	return write()
}

func (g guarded) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return g.reader.Get(ctx, key, obj, opts...)
}

func (g guarded) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return g.reader.List(ctx, list, opts...)
}

func (g guarded) Apply(ctx context.Context, obj runtime.ApplyConfiguration, opts ...client.ApplyOption) error {
	return g.guard.then(ctx, func() error { return g.Client.Apply(ctx, obj, opts...) })
}

func (g guarded) Create(ctx context.Context, obj client.Object, opts ...client.CreateOption) error {
	return g.guard.then(ctx, func() error { return g.Client.Create(ctx, obj, opts...) })
}

func (g guarded) Update(ctx context.Context, obj client.Object, opts ...client.UpdateOption) error {
	return g.guard.then(ctx, func() error { return g.Client.Update(ctx, obj, opts...) })
}

func (g guarded) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	return g.guard.then(ctx, func() error { return g.Client.Patch(ctx, obj, patch, opts...) })
}

func (g guarded) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	return g.guard.then(ctx, func() error { return g.Client.Delete(ctx, obj, opts...) })
}

func (g guarded) DeleteAllOf(ctx context.Context, obj client.Object, opts ...client.DeleteAllOfOption) error {
	return g.guard.then(ctx, func() error { return g.Client.DeleteAllOf(ctx, obj, opts...) })
}

func (g guarded) Status() client.SubResourceWriter { return g.SubResource("status") }

func (g guarded) SubResource(name string) client.SubResourceClient {
	return guardedPart{g.Client.SubResource(name), g.guard}
}

type guardedPart struct {
	client.SubResourceClient
	guard guard
}

func (g guardedPart) Apply(ctx context.Context, obj runtime.ApplyConfiguration, opts ...client.SubResourceApplyOption) error {
	return g.guard.then(ctx, func() error { return g.SubResourceClient.Apply(ctx, obj, opts...) })
}

func (g guardedPart) Create(ctx context.Context, obj, part client.Object, opts ...client.SubResourceCreateOption) error {
	return g.guard.then(ctx, func() error { return g.SubResourceClient.Create(ctx, obj, part, opts...) })
}

func (g guardedPart) Update(ctx context.Context, obj client.Object, opts ...client.SubResourceUpdateOption) error {
	return g.guard.then(ctx, func() error { return g.SubResourceClient.Update(ctx, obj, opts...) })
}

func (g guardedPart) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
	return g.guard.then(ctx, func() error { return g.SubResourceClient.Patch(ctx, obj, patch, opts...) })
}
