package model

import (
	"sync/atomic"

	"github.com/stateengine/stateengine/internal/release"
)

// Release is a Helm chart whose objects are nodes of the graph.
type Release struct {
	// Record returns what the inventory is to hold of it, and Stored is what that held when the chart was rendered.
	Record func() release.Record
	Stored release.Record
	Helm   release.Helm
	// Adopt tells that the release may be taken over from Helm, whatever the run's options.
	Adopt bool
	// Lookups are what the chart's templates have looked up.
	Lookups []release.Query
	// Secrets are as the rendering has read them, or else as the first plan has.
	Secrets release.KnownSecrets
	// Begun tells that a run has recorded this very rendering. Another of the same second has the same record, and other random values.
	Begun atomic.Bool
	// Denial is set if the chart was rendered without an object that the account may not read. Then it can only be planned.
	Denial error
}

// Current returns the release's record, with the progress that the inventory's record shows if that is of the same revision.
func (r *Release) Current(stored release.Record) release.Record {
	record := r.Record()
	if stored.SameRevision(record) {
		record.Progress = stored.Progress
	}
	return record
}
