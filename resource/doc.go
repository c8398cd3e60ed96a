// Package resource is the vocabulary for one Kubernetes object: its identity
// ([ID]), the state that is wanted of it ([State]), how it is recreated
// ([Handover]) and how it differs from what is live ([FieldChange]).
package resource
