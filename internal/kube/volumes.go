package kube

import (
	"context"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// claim reads a claim and its volume. One that does not exist has no disk.
func (c *Client) claim(ctx context.Context, ref model.Ref) (model.Claim, error) {
	var claim corev1.PersistentVolumeClaim
	var volume corev1.PersistentVolume
	err := c.do(ctx, named(c.core.Get(), "persistentvolumeclaims", ref), &claim)
	if err == nil && claim.Spec.VolumeName != "" {
		err = c.do(ctx, c.core.Get().Resource("persistentvolumes").Name(claim.Spec.VolumeName), &volume)
	}
	if err != nil && !model.Is(err, model.Gone) {
		return model.Claim{}, err
	}
	return toClaim(&claim, &volume), nil
}

func toClaim(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) model.Claim {
	modes := claim.Spec.AccessModes
	found := model.Claim{
		Name: claim.Name, Disk: diskOf(volume.Spec.PersistentVolumeSource),
		Shared: slices.Contains(modes, corev1.ReadWriteMany) || slices.Equal(modes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}),
	}
	if owner := metav1.GetControllerOfNoCopy(claim); owner != nil {
		found.Owner = model.UID(owner.UID)
	}
	if affinity := volume.Spec.NodeAffinity; affinity != nil {
		found.Placement = toPlacement(nil, affinity.Required)
	}
	return found
}

// diskOf covers CSI and the older volume types that attach, whose entries keep
// the disk's identifier at the end when they are migrated to CSI.
func diskOf(source corev1.PersistentVolumeSource) string {
	switch {
	case source.CSI != nil:
		return "/" + source.CSI.Driver + "^" + source.CSI.VolumeHandle
	case source.AWSElasticBlockStore != nil:
		return path.Base(source.AWSElasticBlockStore.VolumeID)
	case source.GCEPersistentDisk != nil:
		return "/" + source.GCEPersistentDisk.PDName
	case source.AzureDisk != nil:
		return source.AzureDisk.DataDiskURI
	case source.Cinder != nil:
		return source.Cinder.VolumeID
	case source.ISCSI != nil:
		return fmt.Sprintf("%s:%d", source.ISCSI.IQN, source.ISCSI.Lun)
	case source.VsphereVolume != nil:
		return source.VsphereVolume.VolumePath
	case source.PortworxVolume != nil:
		return "^" + source.PortworxVolume.VolumeID
	case source.FC != nil && len(source.FC.TargetWWNs) > 0 && source.FC.Lun != nil:
		return fmt.Sprintf("%v:%d", source.FC.TargetWWNs, *source.FC.Lun)
	case source.FC != nil:
		return fmt.Sprint(source.FC.WWIDs)
	case source.RBD != nil:
		return "/" + source.RBD.RBDPool + ":" + source.RBD.RBDImage
	default:
		return ""
	}
}

// inlineDisk is diskOf for a volume that a pod names itself.
func inlineDisk(v corev1.VolumeSource) string {
	source := corev1.PersistentVolumeSource{
		AWSElasticBlockStore: v.AWSElasticBlockStore, GCEPersistentDisk: v.GCEPersistentDisk, AzureDisk: v.AzureDisk,
		VsphereVolume: v.VsphereVolume, PortworxVolume: v.PortworxVolume, FC: v.FC,
	}
	switch {
	case v.Cinder != nil:
		source.Cinder = &corev1.CinderPersistentVolumeSource{VolumeID: v.Cinder.VolumeID}
	case v.ISCSI != nil:
		source.ISCSI = &corev1.ISCSIPersistentVolumeSource{IQN: v.ISCSI.IQN, Lun: v.ISCSI.Lun}
	case v.RBD != nil:
		source.RBD = &corev1.RBDPersistentVolumeSource{RBDPool: v.RBD.RBDPool, RBDImage: v.RBD.RBDImage}
	}
	return diskOf(source)
}
