// Package kube is the only importer of client-go. It turns API objects into
// the plain values of package model, and every failure into a
// *model.CallError. No call is retried or rate-limited behind the caller's back.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// defaultTimeout applies to a call whose context has no deadline.
const defaultTimeout = 15 * time.Second

// Client talks to one API server.
type Client struct {
	core, apps, batch, policy, coordination, authorization, authentication *rest.RESTClient

	// config is as it was loaded.
	config     *rest.Config
	clock      *serverClock
	connection *connection
	// dryRun has the server check every write and keep none.
	dryRun bool
}

// newScheme registers the kinds that lastcall gets, watches or writes, and no others:
// each costs memory on every node of the cluster.
func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	for version, kinds := range map[schema.GroupVersion][]runtime.Object{
		corev1.SchemeGroupVersion:           {&corev1.Node{}, &corev1.Pod{}, &corev1.Event{}, &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{}},
		appsv1.SchemeGroupVersion:           {&appsv1.Deployment{}, &appsv1.ReplicaSet{}},
		batchv1.SchemeGroupVersion:          {&batchv1.Job{}},
		policyv1.SchemeGroupVersion:         {&policyv1.Eviction{}, &policyv1.PodDisruptionBudget{}},
		coordinationv1.SchemeGroupVersion:   {&coordinationv1.Lease{}},
		authorizationv1.SchemeGroupVersion:  {&authorizationv1.SelfSubjectAccessReview{}},
		authenticationv1.SchemeGroupVersion: {&authenticationv1.SelfSubjectReview{}},
	} {
		scheme.AddKnownTypes(version, kinds...)
		metav1.AddToGroupVersion(scheme, version)
	}
	return scheme
}

func newClient(base *rest.Config, userAgent string) (*Client, error) {
	config := rest.CopyConfig(base)
	config.UserAgent = userAgent
	config.QPS = -1 // The default of five a second would take 20 s over 110 evictions.
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(newScheme()).WithoutConversion()
	config.WarningHandler = rest.NoWarnings{}
	config.DisableCompression = true
	config.Timeout = 0 // It would end every watch too, so call applies it.

	c := &Client{config: base, clock: &serverClock{}}
	config.Wrap(c.clock.wrap)
	if file := config.BearerTokenFile; file != "" { // By default it is read once a minute, and not at a 401.
		config.BearerToken = ""
		config.BearerTokenFile = ""
		config.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(file)))
	}

	connection, httpClient, err := newConnection(config)
	if err != nil {
		return nil, fmt.Errorf("set up the connection to %s: %w", config.Host, err)
	}
	c.connection = connection
	for version, client := range map[schema.GroupVersion]**rest.RESTClient{
		corev1.SchemeGroupVersion:           &c.core,
		appsv1.SchemeGroupVersion:           &c.apps,
		batchv1.SchemeGroupVersion:          &c.batch,
		policyv1.SchemeGroupVersion:         &c.policy,
		coordinationv1.SchemeGroupVersion:   &c.coordination,
		authorizationv1.SchemeGroupVersion:  &c.authorization,
		authenticationv1.SchemeGroupVersion: &c.authentication,
	} {
		config.GroupVersion = &version
		config.APIPath = "/apis"
		if version.Group == "" {
			config.APIPath = "/api"
		}
		*client, err = rest.RESTClientForConfigAndClient(config, httpClient)
		if err != nil {
			return nil, fmt.Errorf("set up the client for %s: %w", version, err)
		}
	}
	return c, nil
}

// DryRun returns a client whose node patches, evictions and deletes are
// checked by the server and not kept.
func (c *Client) DryRun() *Client {
	dry := *c
	dry.dryRun = true
	return &dry
}

// do makes one call and decodes the reply into out, unless that is nil.
func (c *Client) do(ctx context.Context, request *rest.Request, out runtime.Object) error {
	if out == nil {
		return c.stream(ctx, request, func(body io.Reader) error {
			_, _ = io.Copy(io.Discard, body) // The status code was the answer.
			return nil
		})
	}
	// client-go would otherwise sleep through ten Retry-Afters.
	return c.call(ctx, func(ctx context.Context) error { return request.MaxRetries(0).Do(ctx).Into(out) })
}

// stream is do for a reply that is not held whole.
func (c *Client) stream(ctx context.Context, request *rest.Request, read func(body io.Reader) error) error {
	return c.call(ctx, func(ctx context.Context) error {
		body, err := request.MaxRetries(0).Stream(ctx)
		if err != nil {
			return err
		}
		defer body.Close()
		return read(body)
	})
}

// getJSON is do for a resource that has no Go type in the scheme.
func getJSON[T any](ctx context.Context, c *Client, request *rest.Request) (T, error) {
	return getAs[T](ctx, c, runtime.ContentTypeJSON, request)
}

// getAs is getJSON with a media type that has the server convert the reply.
func getAs[T any](ctx context.Context, c *Client, mediaType string, request *rest.Request) (out T, err error) {
	var body []byte
	err = c.call(ctx, func(ctx context.Context) (err error) {
		result := request.SetHeader("Accept", mediaType).MaxRetries(0).Do(ctx)
		body, _ = result.Raw() // Its error is the one below, before the Status in the body is read.
		return result.Error()
	})
	if err == nil {
		err = json.Unmarshal(body, &out)
		if err != nil {
			err = fmt.Errorf("read the reply from %s: %w", request.URL().Path, err)
		}
	}
	return out, err
}

// write is do for a call that DryRun covers. A webhook learns of a dry run only
// from the URL, and would otherwise act on it.
func (c *Client) write(ctx context.Context, request *rest.Request, out runtime.Object) error {
	if c.dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	return c.do(ctx, request, out)
}

func (c *Client) call(ctx context.Context, send func(context.Context) error) error {
	if _, bounded := ctx.Deadline(); !bounded || c.config.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, cmp.Or(max(0, c.config.Timeout), defaultTimeout))
		defer cancel()
	}
	err := c.connection.guard(ctx, send)
	if apierrors.IsUnauthorized(err) {
		c.connection.retire(ctx) // A rotated certificate is presented only on a new connection.
	}
	return classify(err, c.Alive())
}

// Alive reports whether the server has been heard from lately.
func (c *Client) Alive() bool { return c.connection.alive() }
