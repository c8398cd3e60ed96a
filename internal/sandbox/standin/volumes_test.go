package standin_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stateengine/stateengine/internal/sandbox/standin"
)

func (s space) claim(name string, class *string) *corev1.PersistentVolumeClaim {
	s.t.Helper()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: s.meta(name), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: class,
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	s.create(claim)
	return claim
}

func (s space) awaitBound(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	s.t.Helper()
	s.await(claim, "to be bound", func() bool { return claim.Status.Phase == corev1.ClaimBound })
	return &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}}
}

func TestAClaimBindsGrowsAndTakesItsVolumeWithIt(t *testing.T) {
	s := newSpace(t)
	claim := s.claim("data", nil)
	volume := s.awaitBound(claim)
	if class := *claim.Spec.StorageClassName; class != "standard" {
		t.Errorf("the default class is %q", class)
	}

	s.patch(claim, `{"spec":{"resources":{"requests":{"storage":"5Gi"}}}}`)
	s.await(claim, "to grow", func() bool { return claim.Status.Capacity.Storage().String() == "5Gi" })
	if s.reload(volume); volume.Spec.Capacity.Storage().String() != "5Gi" {
		t.Errorf("the volume holds %s", volume.Spec.Capacity.Storage())
	}

	s.must(s.client.Delete(t.Context(), claim))
	s.awaitGone(volume)
}

func TestAClassDecidesWhenAVolumeIsMadeAndWhetherItIsKept(t *testing.T) {
	s := newSpace(t)
	late := &storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{Name: s.name + "-late"},
		Provisioner:       standin.Provisioner,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		ReclaimPolicy:     new(corev1.PersistentVolumeReclaimRetain),
	}
	foreign := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: s.name + "-foreign"}, Provisioner: "example.com/disks"}
	s.create(late, foreign)
	claim, unserved := s.claim("late", &late.Name), s.claim("foreign", &foreign.Name)

	// A later claim that has bound shows that the earlier ones have been looked at.
	marker := s.claim("marker", nil)
	markerVolume := s.awaitBound(marker)
	if s.reload(claim); claim.Spec.VolumeName != "" {
		t.Fatal("the claim got a volume before any pod used it")
	}

	pod := s.pod("consumer", "web")
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
	}}}
	s.create(pod)
	volume := s.awaitBound(claim)
	s.await(pod, "to be ready", func() bool { return ready(pod) })

	s.must(s.client.Delete(t.Context(), pod))
	s.must(s.client.Delete(t.Context(), claim))
	s.await(volume, "to be released", func() bool { return volume.Status.Phase == corev1.VolumeReleased })
	s.must(s.client.Delete(t.Context(), marker))
	s.awaitGone(markerVolume)
	if s.reload(volume); volume.DeletionTimestamp != nil {
		t.Error("a retained volume was deleted")
	}
	if s.reload(unserved); unserved.Spec.VolumeName != "" {
		t.Error("another provisioner's claim got a volume")
	}
}
