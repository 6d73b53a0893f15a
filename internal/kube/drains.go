package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/lastcall-agent/lastcall/internal/record"
	recordv1 "github.com/lastcall-agent/lastcall/internal/record/v1"
)

const (
	drainVersion = record.Group + "/v1"
	// These labels let the server pick records by node and by age. A selector can
	// compare integers, so the time is in seconds since 1970.
	nodeLabel    = "lastcall/node"
	startedLabel = "lastcall/started"
	// drainPage keeps a page of the largest records to about 30 MB.
	drainPage = "200"
	// prunePage is as many as the server deletes well within a call's time.
	prunePage = "50"
)

// nodeLabelValue stands in a digest for a name that is too long for a label.
func nodeLabelValue(node string) string {
	if len(content.IsLabelValue(node)) > 0 {
		return record.Digest(node)
	}
	return node
}

func drains(request *rest.Request) *rest.Request {
	return request.AbsPath("/apis", drainVersion).Resource("drains")
}

func sendJSON[T any](ctx context.Context, c *Client, request *rest.Request, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return fmt.Errorf("encode a record: %w", err)
	}
	// The reply would otherwise be the whole record again.
	const metadataOnly = runtime.ContentTypeJSON + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1," + runtime.ContentTypeJSON
	return c.do(ctx, request.SetHeader("Accept", metadataOnly).Body(body), nil)
}

// Drain reads one record.
func (c *Client) Drain(ctx context.Context, name string) (record.Stored, error) {
	object, err := getJSON[recordv1.Drain](ctx, c, drains(c.core.Get()).Name(name))
	return object.Stored(), err
}

// CreateDrain stores a new record.
func (c *Client) CreateDrain(ctx context.Context, s record.Stored) error {
	return sendJSON(ctx, c, drains(c.core.Post()).SetHeader("Content-Type", runtime.ContentTypeJSON), recordv1.Drain{
		TypeMeta: metav1.TypeMeta{APIVersion: drainVersion, Kind: "Drain"},
		ObjectMeta: metav1.ObjectMeta{Name: s.Name, Labels: map[string]string{
			nodeLabel: nodeLabelValue(s.Node), startedLabel: strconv.FormatInt(s.Started.Unix(), 10),
		}},
		Spec: s.Spec, Status: s.Status,
	})
}

// UpdateDrain replaces what a record says, and leaves any labels that people have added.
func (c *Client) UpdateDrain(ctx context.Context, s record.Stored) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	return sendJSON(ctx, c, drains(c.core.Patch(types.JSONPatchType)).Name(s.Name), []operation{{"add", "/spec", s.Spec}, {"add", "/status", s.Status}})
}

// Drains lists the records of a node, or of all if node is empty, that began at
// a time or later.
func (c *Client) Drains(ctx context.Context, node string, since time.Time) (found []record.Stored, err error) {
	var terms []string
	if node != "" {
		terms = append(terms, nodeLabel+"="+nodeLabelValue(node))
	}
	if since.Unix() > 0 {
		terms = append(terms, fmt.Sprint(startedLabel, ">", since.Unix()-1))
	}
	for page := ""; ; {
		list, err := getJSON[struct {
			Metadata metav1.ListMeta
			Items    []recordv1.Drain
		}](ctx, c, drains(c.core.Get()).Param("labelSelector", strings.Join(terms, ",")).Param("limit", drainPage).Param("continue", page))
		for _, object := range list.Items {
			found = append(found, object.Stored())
		}
		page = list.Metadata.Continue
		if err != nil || page == "" {
			return found, err
		}
	}
}

// PruneDrains deletes the records that began before a time, and counts them.
func (c *Client) PruneDrains(ctx context.Context, before time.Time) (deleted int, err error) {
	// The server deletes a collection one by one, and a long call would be cut off.
	for {
		list, err := getJSON[struct{ Items []struct{} }](ctx, c,
			drains(c.core.Delete()).Param("labelSelector", fmt.Sprint(startedLabel, "<", max(0, before.Unix()))).Param("limit", prunePage))
		deleted += len(list.Items)
		if err != nil || len(list.Items) == 0 {
			return deleted, err
		}
	}
}
