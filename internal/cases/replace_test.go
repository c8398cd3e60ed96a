package cases

import (
	"testing"

	"github.com/stateengine/stateengine/engine"
)

func TestOnlyImmutableConfigIsReplaced(t *testing.T) {
	s := start(t, "immutable-config")
	frozen, secret, plain := configMap("frozen"), ref("v1", "Secret", "frozen"), configMap("plain")
	s.Converge(s.load(before), defaults)
	oldConfig, oldSecret, wantSame := s.UID(frozen), s.UID(secret), s.pin(plain)

	refused, err := s.Fail(s.load(after), defaults, "ConfigMap", "Secret")
	s.WantNoWrites()
	plan := s.Plan(s.load(after), recreating)
	r := s.begin(s.load(after), recreating)
	result := r.succeeds()
	s.wantReplaced(frozen, oldConfig)
	s.wantReplaced(secret, oldSecret)
	wantSame()
	s.wantField(frozen, "data", `{"mode":"two"}`)
	s.wantField(plain, "data", `{"mode":"two"}`)
	s.wantField(secret, "data", `{"token":"Q0FOQVJZLXR3bw=="}`)
	s.wantHidden([]string{"CANARY-one", "CANARY-two"}, refused, err.Error(), plan, result, r.events, s.get(inventory))
}

func TestABindingWithANewRoleIsReplaced(t *testing.T) {
	s := start(t, "rolebinding-roleref")
	objects := s.objects(before)
	binding := objects[2]
	s.Converge(s.load(before), defaults)
	old, wantSame := s.UID(binding), s.pin(objects[0], objects[1])
	s.Converge(s.load(after), recreating)
	s.wantReplaced(binding, old)
	s.wantField(binding, "roleRef.name", `"read-pods"`)
	wantSame()
}

func TestAServiceBecomesHeadlessOnlyByARecreate(t *testing.T) {
	s := start(t, "service-to-headless")
	s.Converge(s.load(before), defaults)
	old := s.get(service)
	_, err := s.Fail(s.load(after), defaults, "spec.clusterIP")
	s.wantError(err, engine.ErrImmutable)
	s.WantNoWrites()
	wantEqual(s, "the Service", s.get(service), old)

	s.Converge(s.load(after), recreating)
	s.wantReplaced(service, old.GetUID())
	s.wantField(service, "spec.clusterIP", `"None"`)
}

func TestAClaimIsNotRecreatedWithoutPermissionToLoseData(t *testing.T) {
	s := start(t, "pvc-class-change")
	s.Converge(s.load(before), defaults)
	wantSame := s.pin(claim("data"))
	_, err := s.Fail(s.load(after), recreating, "would lose data", "allowDataLoss on its node")
	s.wantError(err, engine.ErrDataLoss)
	s.WantNoWrites()
	wantSame()
	s.wantField(claim("data"), "status.phase", `"Bound"`)
}
