package object_test

import (
	"fmt"
	"testing"

	"github.com/stateengine/stateengine/internal/object"
)

// workload asks for three replicas, and its controller has seen its generation.
func workload(kind, spec, status string) string {
	return kind + "metadata: {generation: 2}, spec: {replicas: 3, " + spec + "}, status: {observedGeneration: 2, " + status + "}"
}

func replicas(total, updated, available int) string {
	return fmt.Sprintf("replicas: %d, updatedReplicas: %d, availableReplicas: %d, ", total, updated, available)
}

func TestJudgeWorkloads(t *testing.T) {
	const (
		onDelete    = "updateStrategy: {type: OnDelete}"
		partitioned = "updateStrategy: {rollingUpdate: {partition: 2}}"
		deadline    = `conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded}]`
		quota       = `conditions: [{type: ReplicaFailure, status: "True", reason: FailedCreate, message: over quota}]`
		twoNodes    = "desiredNumberScheduled: 2, currentNumberScheduled: 2, "
	)
	for name, test := range map[string]struct {
		given string
		want  object.Readiness
	}{
		"an unseen generation": {
			deployment + "metadata: {generation: 2}, status: {observedGeneration: 1, " + replicas(1, 1, 1) + deadline + "}",
			waiting("its controller has not yet seen generation 2"),
		},
		"rolled out":            {workload(deployment, "", replicas(3, 3, 3)), ready("")},
		"scaled to zero":        {deployment + "spec: {replicas: 0}, status: {observedGeneration: 1}", ready("")},
		"updating":              {workload(deployment, "", replicas(4, 1, 3)), waiting("1 of 3 pods updated")},
		"old pods remain":       {workload(deployment, "", replicas(5, 3, 3)), waiting("old pods still to go: 2")},
		"new pods start":        {workload(deployment, "", replicas(3, 3, 2)), waiting("2 of 3 pods available")},
		"paused midway":         {workload(deployment, "paused: true", replicas(3, 1, 3)), held("paused: 1 of 3 pods updated")},
		"paused when done":      {workload(deployment, "paused: true", replicas(3, 3, 3)), ready("")},
		"past its deadline":     {workload(deployment, "", replicas(3, 3, 0)+deadline), failed("progress deadline exceeded: 0 of 3 pods available")},
		"done after a deadline": {workload(deployment, "", replicas(3, 3, 3)+deadline), ready("")},
		"pods are refused":      {workload(deployment, "", quota), waiting("0 of 3 pods updated: FailedCreate: over quota")},

		"a ReplicaSet counts no updated pods": {workload(replicaSet, "", "replicas: 3, availableReplicas: 3"), ready("")},

		"OnDelete with old pods":        {workload(statefulSet, onDelete, replicas(3, 0, 3)), held("update strategy OnDelete: 0 of 3 pods updated")},
		"OnDelete while scaling up":     {workload(statefulSet, onDelete, replicas(1, 1, 1)), waiting("1 of 3 pods updated")},
		"at its partition":              {workload(statefulSet, partitioned, replicas(3, 1, 3)), held("partitioned at 2: 1 of 3 pods updated")},
		"short of its partition":        {workload(statefulSet, partitioned, replicas(3, 0, 3)), waiting("0 of 3 pods updated")},
		"unavailable at its partition":  {workload(statefulSet, partitioned, replicas(3, 1, 2)), waiting("1 of 3 pods updated")},
		"scaling down at its partition": {workload(statefulSet, partitioned, replicas(4, 1, 4)), waiting("1 of 3 pods updated")},

		"a DaemonSet on every node": {workload(daemonSet, "", twoNodes+"updatedNumberScheduled: 2, numberAvailable: 2"), ready("")},
		"a DaemonSet that updates":  {workload(daemonSet, "", twoNodes+"updatedNumberScheduled: 1, numberAvailable: 2"), waiting("1 of 2 pods updated")},
		"a DaemonSet that starts":   {workload(daemonSet, "", twoNodes+"updatedNumberScheduled: 2, numberAvailable: 1"), waiting("1 of 2 pods available")},
		"a DaemonSet with no node":  {workload(daemonSet, "", ""), ready("")},
	} {
		equal(t, name, object.Judge(parse(t, test.given), object.Context{}), test.want)
	}
}

func TestSize(t *testing.T) {
	for given, want := range map[string]int64{
		deployment:                                        1,
		deployment + "spec: {replicas: 0}":                0,
		statefulSet + "spec: {replicas: 5}":               5,
		daemonSet + "status: {desiredNumberScheduled: 4}": 4,
	} {
		equal(t, given, object.Size(parse(t, given)), want)
	}
}

func TestHasOldPods(t *testing.T) {
	const unseen = deployment + "metadata: {generation: 2}, status: {observedGeneration: 1, "
	for given, want := range map[string]bool{
		workload(deployment, "", replicas(3, 3, 0)): false,
		workload(deployment, "", replicas(4, 3, 3)): true,
		unseen + replicas(3, 3, 3) + "}":            true,
		unseen + replicas(0, 0, 0) + "}":            false,
	} {
		equal(t, given, object.HasOldPods(parse(t, given)), want)
	}
}
