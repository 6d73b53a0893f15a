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
	modes := claim.Spec.AccessModes
	found := model.Claim{
		Name: ref.Name, Disk: diskOf(volume.Spec.PersistentVolumeSource),
		Shared: slices.Contains(modes, corev1.ReadWriteMany) || slices.Equal(modes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}),
	}
	if owner := metav1.GetControllerOfNoCopy(&claim); owner != nil {
		found.Owner = model.UID(owner.UID)
	}
	if affinity := volume.Spec.NodeAffinity; affinity != nil {
		found.Placement = toPlacement(nil, affinity.Required)
	}
	return found, nil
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
	default:
		return ""
	}
}
