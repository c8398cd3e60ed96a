package resource

// Unknown stands in a plan for a value that only the apply will tell.
const Unknown = "(known after apply)"

// FieldChange is one field that differs between the live object and what it
// will become.
type FieldChange struct {
	// Path names the field, as in spec.containers[name=app].image or
	// metadata.labels["app.kubernetes.io/name"].
	Path string `json:"path"`
	// Before is the live value as JSON, or empty if the field is added.
	Before string `json:"before,omitempty"`
	// After is the new value as JSON, or empty if the field is removed.
	After string `json:"after,omitempty"`
	// Sensitive tells that Before and After hold a placeholder, because the
	// value is, or comes from, a Secret's.
	Sensitive bool `json:"sensitive,omitempty"`
	// Manager is the other field manager that set the live value, if any.
	Manager string `json:"manager,omitempty"`
}
