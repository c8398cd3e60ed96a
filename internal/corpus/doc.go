// Package corpus tests the engine against other projects' release manifests.
// They are not part of this module, so its tests need the build tag corpus and
// the folder's path in STATEENGINE_CORPUS; make corpus gives both.
package corpus
