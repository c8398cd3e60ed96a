package standin

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// An image whose reference contains one of these fails in that way.
const (
	imagePullError  = "pull-error"
	imageBadName    = "bad-name"
	imageCrash      = "crash"
	imageNeverReady = "never-ready"
)

const (
	firstPull = time.Second // until ErrImagePull becomes ImagePullBackOff
	// firstRestart doubles with each crash. A kubelet starts at ten seconds.
	firstRestart = 100 * time.Millisecond
)

// waitingStatus is the status of a pod none of whose containers has started.
func waitingStatus(pod *corev1.Pod, reason, message string) *corev1.PodStatus {
	status := pod.Status.DeepCopy()
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for i := range pod.Spec.InitContainers {
		status.InitContainerStatuses = append(status.InitContainerStatuses, waiting(&pod.Spec.InitContainers[i], reason, message))
	}
	for i := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, waiting(&pod.Spec.Containers[i], reason, message))
	}
	setConditions(pod, status, len(pod.Spec.InitContainers) == 0, false)
	return status
}

// startedStatus is the status of a pod at the given age after its start, and
// the time until that changes by itself, or zero.
func startedStatus(pod *corev1.Pod, started time.Time, age time.Duration) (*corev1.PodStatus, time.Duration) {
	// The API keeps whole seconds, and the result must compare equal to what it stored.
	r := &run{started: metav1.NewTime(started.Truncate(time.Second)), age: age}
	status := pod.Status.DeepCopy()
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil

	initialized, ready := true, true
	for i := range pod.Spec.InitContainers {
		c := &pod.Spec.InitContainers[i]
		s := waiting(c, "PodInitializing", "")
		if initialized {
			if sidecar := c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways; sidecar {
				s = r.container(c, corev1.RestartPolicyAlways)
				initialized, ready = s.State.Running != nil, ready && s.Ready
			} else {
				s = r.container(c, initPolicy(pod.Spec.RestartPolicy))
				initialized = succeeded(s)
				s.Ready = initialized
			}
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, s)
	}
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		s := waiting(c, "PodInitializing", "")
		if initialized {
			s = r.container(c, pod.Spec.RestartPolicy)
		}
		ready = ready && s.Ready
		status.ContainerStatuses = append(status.ContainerStatuses, s)
	}
	status.Phase = phase(status)
	setConditions(pod, status, initialized, ready)
	return status, r.again
}

// initPolicy is the policy of an init container, which is never run again after success.
func initPolicy(pod corev1.RestartPolicy) corev1.RestartPolicy {
	if pod == corev1.RestartPolicyNever {
		return pod
	}
	return corev1.RestartPolicyOnFailure
}

// killedStatus is the status of a pod that was deleted before it finished.
func killedStatus(pod *corev1.Pod) *corev1.PodStatus {
	status := pod.Status.DeepCopy()
	status.Phase = corev1.PodFailed
	for i := range status.ContainerStatuses {
		if s := &status.ContainerStatuses[i]; s.State.Terminated == nil {
			s.Ready, s.Started = false, new(false)
			s.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 143, Reason: "Error", FinishedAt: metav1.Now()}}
		}
	}
	setConditions(pod, status, isTrue(status, corev1.PodInitialized), false)
	return status
}

// run is one look at the containers of a started pod.
type run struct {
	started metav1.Time
	age     time.Duration
	again   time.Duration
}

func (r *run) changesAt(age time.Duration) {
	if left := age - r.age; r.again == 0 || left < r.again {
		r.again = left
	}
}

// container treats one that is not always restarted as a task, which ends at once.
func (r *run) container(c *corev1.Container, policy corev1.RestartPolicy) corev1.ContainerStatus {
	s := corev1.ContainerStatus{Name: c.Name, Image: c.Image, Started: new(false)}
	exit := &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: r.started, FinishedAt: r.started}
	neverReady := strings.Contains(c.Image, imageNeverReady)
	switch {
	case strings.Contains(c.Image, imagePullError):
		if r.age < firstPull {
			r.changesAt(firstPull)
			return waiting(c, "ErrImagePull", fmt.Sprintf("failed to pull image %q: not found", c.Image))
		}
		return waiting(c, "ImagePullBackOff", fmt.Sprintf("Back-off pulling image %q", c.Image))
	case strings.Contains(c.Image, imageBadName):
		return waiting(c, "InvalidImageName", fmt.Sprintf("couldn't parse image name %q", c.Image))
	case strings.Contains(c.Image, imageCrash):
		exit.ExitCode, exit.Reason, exit.Message = 1, "Error", fmt.Sprintf("simulated crash of image %q", c.Image)
		if policy == corev1.RestartPolicyNever {
			s.State.Terminated = exit
			break
		}
		restarts := bits.Len64(uint64(r.age/firstRestart) + 1)
		r.changesAt(firstRestart * (1<<restarts - 1))
		s = waiting(c, "CrashLoopBackOff", "back-off restarting failed container "+c.Name)
		s.RestartCount, s.LastTerminationState.Terminated = int32(restarts), exit
	case neverReady || policy == corev1.RestartPolicyAlways:
		s.State.Running = &corev1.ContainerStateRunning{StartedAt: r.started}
		s.Started, s.Ready = new(true), !neverReady
	default:
		s.State.Terminated = exit
	}
	return s
}

func waiting(c *corev1.Container, reason, message string) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		Name: c.Name, Image: c.Image, Started: new(false),
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
	}
}

func succeeded(s corev1.ContainerStatus) bool {
	return s.State.Terminated != nil && s.State.Terminated.ExitCode == 0
}

func phase(status *corev1.PodStatus) corev1.PodPhase {
	failed := func(s corev1.ContainerStatus) bool { return s.State.Terminated != nil && !succeeded(s) }
	unstarted := func(s corev1.ContainerStatus) bool { return s.State.Waiting != nil && s.RestartCount == 0 }
	alive := func(s corev1.ContainerStatus) bool { return s.State.Terminated == nil }
	switch {
	case slices.ContainsFunc(status.InitContainerStatuses, failed):
		return corev1.PodFailed
	case slices.ContainsFunc(status.ContainerStatuses, unstarted):
		return corev1.PodPending
	case slices.ContainsFunc(status.ContainerStatuses, alive):
		return corev1.PodRunning
	case slices.ContainsFunc(status.ContainerStatuses, failed):
		return corev1.PodFailed
	}
	return corev1.PodSucceeded
}

// setConditions sets the kubelet's conditions and keeps those of others.
func setConditions(pod *corev1.Pod, status *corev1.PodStatus, initialized, containersReady bool) {
	now := metav1.Now()
	set := func(kind corev1.PodConditionType, holds bool, reasonIfNot string) {
		c := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now}
		if !holds {
			c.Status, c.Reason = corev1.ConditionFalse, reasonIfNot
		}
		i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
		if i < 0 {
			status.Conditions = append(status.Conditions, c)
			return
		}
		if status.Conditions[i].Status == c.Status {
			c.LastTransitionTime = status.Conditions[i].LastTransitionTime
		}
		status.Conditions[i] = c
	}
	gatesOpen := !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return !isTrue(status, gate.ConditionType)
	})
	reason := "ContainersNotReady"
	switch {
	case status.Phase == corev1.PodSucceeded:
		reason = "PodCompleted"
	case status.Phase == corev1.PodFailed:
		reason = "PodFailed"
	case containersReady:
		reason = "ReadinessGatesNotReady"
	}
	set(corev1.PodScheduled, true, "")
	set(corev1.PodInitialized, initialized, "ContainersNotInitialized")
	set(corev1.ContainersReady, containersReady, reason)
	set(corev1.PodReady, containersReady && gatesOpen, reason)
	status.ObservedGeneration = pod.Generation
	if status.StartTime == nil {
		status.StartTime = &now
	}
}

func isTrue(status *corev1.PodStatus, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}
