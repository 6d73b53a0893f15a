package kube

import (
	"context"
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
)

const (
	noteAnnotation       = "lastcall/note"
	lastRebootAnnotation = "lastcall/last-reboot"
)

// Lease reads a lease. One that does not exist is returned free.
func (c *Client) Lease(ctx context.Context, ref model.Ref) (model.Lease, error) {
	var lease coordinationv1.Lease
	if err := c.do(ctx, named(c.coordination.Get(), "leases", ref), &lease); err != nil && !model.Is(err, model.Gone) {
		return model.Lease{}, err
	}
	found := model.Lease{Ref: ref, Version: lease.ResourceVersion, Note: lease.Annotations[noteAnnotation]}
	found.LastReboot = lease.Annotations[lastRebootAnnotation]
	if spec := lease.Spec; spec.HolderIdentity != nil && spec.RenewTime != nil && spec.LeaseDurationSeconds != nil {
		found.Holder = *spec.HolderIdentity
		found.Renewed = spec.RenewTime.Time
		found.Term = time.Duration(*spec.LeaseDurationSeconds) * time.Second
	}
	return found, nil
}

// WriteLease stores a lease. It fails with a conflict if somebody has written
// it since it was read.
func (c *Client) WriteLease(ctx context.Context, l model.Lease) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: l.Namespace, Name: l.Name, ResourceVersion: l.Version}}
	lease.Annotations = map[string]string{noteAnnotation: l.Note, lastRebootAnnotation: l.LastReboot}
	maps.DeleteFunc(lease.Annotations, func(_, value string) bool { return value == "" })
	if l.Holder != "" {
		lease.Spec = coordinationv1.LeaseSpec{
			HolderIdentity:       &l.Holder,
			RenewTime:            new(metav1.NewMicroTime(l.Renewed)),
			LeaseDurationSeconds: new(int32(l.Term / time.Second)),
		}
	}
	if l.Version == "" {
		return c.do(ctx, c.coordination.Post().Namespace(l.Namespace).Resource("leases").Body(lease), nil)
	}
	return c.do(ctx, named(c.coordination.Put(), "leases", l.Ref).Body(lease), nil)
}
