package preflight

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/baton-k8s/baton/pkg/contract"
)

// A Claim is one that a workload's pods need.
type Claim struct {
	Name string
	// Spec is what a controller would create the claim from. It is nil if the claim must exist.
	Spec *corev1.PersistentVolumeClaimSpec
}

// ClaimsOf returns the claims that count pods of a template need. set is zero unless the workload is a StatefulSet.
func ClaimsOf(t *corev1.PodTemplateSpec, set *appsv1.StatefulSet, count int32) (claims []Claim) {
	templates := set.Spec.VolumeClaimTemplates
	for _, v := range t.Spec.Volumes {
		switch {
		case slices.ContainsFunc(templates, func(c corev1.PersistentVolumeClaim) bool { return c.Name == v.Name }):
		case v.PersistentVolumeClaim != nil:
			claims = append(claims, Claim{Name: v.PersistentVolumeClaim.ClaimName})
		case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
			claims = append(claims, Claim{"<pod>-" + v.Name, &v.Ephemeral.VolumeClaimTemplate.Spec})
		}
	}
	first := ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	for _, template := range templates {
		for i := range count {
			claims = append(claims, Claim{fmt.Sprint(template.Name, "-", set.Name, "-", first+i), &template.Spec})
		}
	}
	return claims
}

// Storage is what a cluster has for the claims of one namespace.
type Storage struct {
	Claims  []corev1.PersistentVolumeClaim
	Classes []storagev1.StorageClass
	Volumes []corev1.PersistentVolume
}

// Check says whether each claim is bound, or can be once a pod needs it.
func (s Storage) Check(claims []Claim) (worst contract.Finding) {
	for _, claim := range claims {
		worst = Worst(worst, s.check(claim))
	}
	return worst
}

func (s Storage) check(wanted Claim) contract.Finding {
	i := slices.IndexFunc(s.Claims, func(c corev1.PersistentVolumeClaim) bool { return c.Name == wanted.Name })
	switch {
	case i < 0 && wanted.Spec == nil:
		return Failure("Unschedulable", "persistentvolumeclaim %q not found", wanted.Name)
	case i < 0:
		return s.checkUnbound(wanted.Name, wanted.Spec, false)
	case s.Claims[i].DeletionTimestamp != nil:
		return Failure("Unschedulable", "persistentvolumeclaim %q is being deleted", wanted.Name)
	case s.Claims[i].Status.Phase == corev1.ClaimLost:
		return Failure("Unschedulable", "persistentvolumeclaim %q has lost its volume", wanted.Name)
	case s.Claims[i].Status.Phase == corev1.ClaimBound:
		return contract.Finding{}
	}
	return s.checkUnbound(wanted.Name, &s.Claims[i].Spec, true)
}

func (s Storage) checkUnbound(name string, spec *corev1.PersistentVolumeClaimSpec, exists bool) contract.Finding {
	className := ptr.Deref(spec.StorageClassName, "")
	i := slices.IndexFunc(s.Classes, func(c storagev1.StorageClass) bool {
		isDefault := c.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" || c.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		return c.Name == className || spec.StorageClassName == nil && isDefault
	})
	if i >= 0 {
		className = s.Classes[i].Name
	}
	// A volume that was made by hand needs no StorageClass, even if it names one.
	static := slices.ContainsFunc(s.Volumes, func(v corev1.PersistentVolume) bool {
		return v.Spec.StorageClassName == className && v.Status.Phase == corev1.VolumeAvailable
	})
	waitsForPod := i >= 0 && ptr.Deref(s.Classes[i].VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	switch {
	case !static && className == "":
		return Failure("FailedBinding", "no persistent volumes available for claim %q and no storage class is set", name)
	case !static && i < 0:
		return Failure("ProvisioningFailed", "storageclass %q not found, for claim %q", className, name)
	case !static && s.Classes[i].Provisioner == "kubernetes.io/no-provisioner":
		return Failure("FailedBinding", "no persistent volumes of storageclass %q are available for claim %q", className, name)
	case exists && !waitsForPod:
		return Doubt("Unschedulable", "persistentvolumeclaim %q is not bound yet", name)
	}
	return contract.Finding{}
}
