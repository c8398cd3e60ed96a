// Package planfile stores a plan that was reviewed, and tells whether a later
// plan is still the same one.
//
// A file holds no field of any object and no variable's value: only what is
// needed to plan again, and digests to compare.
package planfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/engine"
	"github.com/stateengine/stateengine/graph/spec"
	"github.com/stateengine/stateengine/resource"
)

const (
	kind   = "SavedPlan"
	format = 1
	// maxHooks is far more than any node has.
	maxHooks = 1 << 16
)

// File is a saved plan.
type File struct {
	// Server is the address of the cluster's API server.
	Server  string  `json:"server"`
	Input   Input   `json:"input"`
	Options Options `json:"options"`
	// Digest is that of everything the input led to.
	Digest  string   `json:"digest,omitempty"`
	Changes []Change `json:"changes"`
	// ListsEffects tells that the changes have their effects, losses and downtime. A file without them approves those that its actions turn out to have.
	ListsEffects bool `json:"listsEffects,omitempty"`
}

// Input says where the graph came from.
type Input struct {
	Files     []string `json:"files,omitempty"`
	VarFiles  []string `json:"varFiles,omitempty"`
	Name      string   `json:"name,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	// DefaultNamespace is that of the kubeconfig's context.
	DefaultNamespace string `json:"defaultNamespace,omitempty"`
	// VarNames are the variables that were set on the command line.
	VarNames  []string `json:"varNames,omitempty"`
	Chart     Chart    `json:"chart,omitzero"`
	PlainHTTP bool     `json:"plainHTTP,omitempty"`
	// ChartPins has the digest of each chart that was downloaded.
	ChartPins *spec.ChartPins `json:"chartPins,omitempty"`
}

// Chart is the chart that was given on the command line.
type Chart struct {
	Source      string   `json:"source"`
	Version     string   `json:"version,omitempty"`
	Repo        string   `json:"repo,omitempty"`
	ValuesFiles []string `json:"valuesFiles,omitempty"`
	// Sets counts the flags that set values.
	Sets int `json:"sets,omitempty"`
}

// Options are those that decide what a run does.
type Options struct {
	Destroy         bool     `json:"destroy,omitempty"`
	CreateNamespace bool     `json:"createNamespace,omitempty"`
	Recreate        bool     `json:"recreate,omitempty"`
	Adopt           bool     `json:"adopt,omitempty"`
	AllowDataLoss   bool     `json:"allowDataLoss,omitempty"`
	AllowDataLossOf []string `json:"allowDataLossOf,omitempty"`
	NoDelete        bool     `json:"noDelete,omitempty"`
	AllowEmpty      bool     `json:"allowEmpty,omitempty"`
	NoPrune         bool     `json:"noPrune,omitempty"`
	SkipHooks       bool     `json:"skipHooks,omitempty"`
	Only            []string `json:"only,omitempty"`
	NoDowntime      bool     `json:"noDowntime,omitempty"`
	ForgetHelm      bool     `json:"forgetHelm,omitempty"`
	// Drain is nil in a file that has none, which stands for the engine's default.
	Drain *metav1.Duration `json:"drain,omitempty"`
}

// Change is what is kept of an [engine.Change].
type Change struct {
	Object resource.ID `json:"object,omitzero"`
	// Group is set in place of Object for a group.
	Group  string        `json:"group,omitempty"`
	Action engine.Action `json:"action"`
	Basis  string        `json:"basis,omitempty"`
	// Hooks counts the hooks that would run.
	Hooks int `json:"hooks,omitempty"`
	// Effects are those of all the stages.
	Effects []engine.Effect `json:"effects,omitempty"`
	// Losses are the warnings of lost data, and Downtime is the reason for that verdict.
	Losses   []string `json:"losses,omitempty"`
	Downtime string   `json:"downtime,omitempty"`
}

type header struct {
	Kind   string `json:"kind"`
	Format int    `json:"format"`
}

// Changes returns what a file keeps of a plan.
func Changes(plan *engine.Plan) []Change {
	changes := make([]Change, len(plan.Changes))
	for i, c := range plan.Changes {
		changes[i] = Change{Object: c.Object, Action: c.Action, Basis: c.Basis, Hooks: len(c.Hooks), Losses: c.Losses}
		if c.Traffic != nil && c.Traffic.Verdict == engine.Downtime {
			changes[i].Downtime = c.Traffic.Reason
		}
		if c.Object == (resource.ID{}) {
			changes[i].Group = c.Node
		}
		for _, stage := range c.Stages {
			changes[i].Effects = append(changes[i].Effects, stage.Effects...)
		}
	}
	return changes
}

// Write saves the plan in a file that only its owner can read. It replaces an
// earlier plan or an empty file, and nothing else.
func (f *File) Write(path string) error {
	if info, err := os.Lstat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 0 && !isPlan(path)) {
		return fmt.Errorf("%s exists and is not a saved plan: remove it, or name another file", path)
	}
	data, err := json.MarshalIndent(struct {
		header
		*File
	}{header{kind, format}, f}, "", "  ")
	if err != nil {
		return err
	}
	// A new file, because writing over an old one would keep its mode.
	temporary, err := os.CreateTemp(filepath.Dir(path), ".plan-*")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.Write(append(data, '\n'))
	if err := errors.Join(err, temporary.Close()); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}

func isPlan(path string) bool {
	var h header
	data, err := os.ReadFile(path)
	return err == nil && json.Unmarshal(data, &h) == nil && h.Kind == kind
}

// Read opens a saved plan.
func Read(path string) (*File, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var h header
	if json.Unmarshal(data, &h) != nil || h.Kind != kind || h.Format < 1 {
		return nil, fmt.Errorf("%s is not a saved plan: make one with plan --out", path)
	}
	if h.Format > format {
		return nil, fmt.Errorf("%s has format %d, and this version reads up to %d: upgrade stateengine, or plan again", path, h.Format, format)
	}
	var f File
	if err := json.Unmarshal(data, &f); err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if slices.ContainsFunc(f.Changes, func(c Change) bool { return c.Hooks < 0 || c.Hooks > maxHooks }) {
		return nil, fmt.Errorf("%s is damaged: a number of hooks is out of range", path)
	}
	if f.Options.Drain != nil && f.Options.Drain.Duration < 0 {
		return nil, fmt.Errorf("%s is damaged: the drain time is negative", path)
	}
	return &f, nil
}

// Check returns an error that names every way in which plan is not the saved one.
func (f *File) Check(plan *engine.Plan) error {
	saved, later := &engine.Plan{}, &engine.Plan{Changes: slices.Clone(plan.Changes)}
	for _, c := range f.Changes {
		saved.Changes = append(saved.Changes, engine.Change{
			Node: c.Group, Object: c.Object, Action: c.Action, Basis: c.Basis, Hooks: make([]string, c.Hooks), Stages: []engine.Stage{{Effects: c.Effects}},
			Warnings: c.Losses, Traffic: &engine.Traffic{Verdict: engine.Downtime, Reason: c.Downtime},
		})
	}
	if !f.ListsEffects {
		for i := range later.Changes {
			later.Changes[i].Stages, later.Changes[i].Losses, later.Changes[i].Traffic = nil, nil, nil
		}
	}
	return saved.Covers(later)
}
