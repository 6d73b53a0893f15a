package kube

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// Allowed asks the server whether we have a right.
func (c *Client) Allowed(ctx context.Context, r model.Permission) (bool, error) {
	attributes := &authorizationv1.ResourceAttributes{
		Verb: r.Verb, Group: r.Group, Resource: r.Resource, Subresource: r.Subresource, Namespace: r.Namespace, Name: r.Name,
	}
	if r.Fields != "" {
		attributes.FieldSelector = &authorizationv1.FieldSelectorAttributes{RawSelector: r.Fields}
	}
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: attributes}}
	var answer authorizationv1.SelfSubjectAccessReview
	err := c.do(ctx, c.authorization.Post().Resource("selfsubjectaccessreviews").Body(review), &answer)
	return answer.Status.Allowed, err
}

// Identity asks the server who we are. It is empty if the server will not say.
func (c *Client) Identity(ctx context.Context) (model.Identity, error) {
	var answer authenticationv1.SelfSubjectReview
	err := c.do(ctx, c.authentication.Post().Resource("selfsubjectreviews").Body(&authenticationv1.SelfSubjectReview{}), &answer)
	if model.ReplyOf(err).Outcome.Refusal() {
		return "", nil
	}
	return model.Identity(answer.Status.UserInfo.Username), err
}
