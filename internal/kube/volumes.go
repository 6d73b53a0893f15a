package kube

import (
	"context"
	"fmt"
	"path"

	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
)

func (c *Client) claim(ctx context.Context, pod model.Pod, name string) (*corev1.PersistentVolumeClaim, error) {
	var claim corev1.PersistentVolumeClaim
	return &claim, c.do(ctx, named(c.core.Get(), "persistentvolumeclaims", sibling(pod, name)), &claim)
}

// Volumes returns, for each attached disk of a pod, the text that its entry in
// the node's volumesInUse ends with.
func (c *Client) Volumes(ctx context.Context, pod model.Pod) ([]string, error) {
	var disks []string
	for _, name := range pod.Claims {
		var volume corev1.PersistentVolume
		claim, err := c.claim(ctx, pod, name)
		if err == nil && claim.Spec.VolumeName != "" {
			err = c.do(ctx, c.core.Get().Resource("persistentvolumes").Name(claim.Spec.VolumeName), &volume)
		}
		if err != nil && !model.Is(err, model.Gone) {
			return nil, err
		}
		if disk := diskOf(volume.Spec.PersistentVolumeSource); disk != "" {
			disks = append(disks, disk)
		}
	}
	return disks, nil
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
