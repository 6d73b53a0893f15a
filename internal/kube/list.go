package kube

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

const pageSize = "500"

// protobufMagic begins a reply in protobuf. After it comes a runtime.Unknown,
// whose field rawField is the list.
const protobufMagic = "k8s\x00"

// The numbers of those fields, which are the same for every kind of list.
const (
	rawField      = 2
	metadataField = 1
	itemsField    = 2
)

// item is an object of a built-in kind.
type item interface {
	runtime.Object
	Unmarshal(protobuf []byte) error
}

// list visits the objects of one list as they arrive, so that only one is ever
// held whole. client-go would hold them all, and their bytes too. Small pages
// would also bound that, but before Kubernetes 1.34 the server reads every page
// after the first from etcd, which has no index by node or by label.
func list[T item](ctx context.Context, c *Client, request *rest.Request, empty T, visit func(T)) (meta metav1.ListMeta, err error) {
	err = c.stream(ctx, request, func(body io.Reader) (err error) {
		meta, err = decodeList(body, empty, visit)
		return err
	})
	return meta, err
}

// each is list page by page, for what may be all the objects of a cluster.
func each[T item](ctx context.Context, c *Client, request func() *rest.Request, empty T, visit func(T)) error {
	for page := ""; ; {
		meta, err := list(ctx, c, request().Param("limit", pageSize).Param("continue", page), empty, visit)
		page = meta.Continue
		if err != nil || page == "" {
			return err
		}
	}
}

// listAll is list for a caller that keeps something of every object.
func listAll[T item, V any](ctx context.Context, c *Client, request *rest.Request, empty T, convert func(T) V) (all []V, version string, err error) {
	meta, err := list(ctx, c, request, empty, func(object T) { all = append(all, convert(object)) })
	return all, meta.ResourceVersion, err
}

// decodeList fails on a reply that is cut short, which would hide objects.
func decodeList[T item](body io.Reader, empty T, visit func(T)) (meta metav1.ListMeta, err error) {
	reply := bufio.NewReader(body)
	if magic, _ := reply.Peek(len(protobufMagic)); string(magic) != protobufMagic { // The decoder meets the same error.
		return decodeJSONList(reply, empty, visit)
	}
	_, _ = reply.Discard(len(protobufMagic)) // It is in the buffer.

	var content bytes.Buffer
	var found bool
	err = eachField(reply, func(number uint64, raw io.Reader) error {
		if number != rawField {
			return nil
		}
		found = true
		return eachField(bufio.NewReader(raw), func(number uint64, field io.Reader) error {
			content.Reset()
			if _, err := content.ReadFrom(field); err != nil {
				return err
			}
			switch number {
			case metadataField:
				return meta.Unmarshal(content.Bytes())
			case itemsField:
				object := empty.DeepCopyObject().(T)
				if err := object.Unmarshal(content.Bytes()); err != nil {
					return err
				}
				visit(object)
			}
			return nil
		})
	})
	if err == nil && !found {
		err = io.ErrUnexpectedEOF
	}
	return meta, err
}

// eachField reads a protobuf message whose every field has a length.
func eachField(message *bufio.Reader, visit func(number uint64, content io.Reader) error) error {
	const typeBits, hasLength = 3, 2
	for {
		tag, err := binary.ReadUvarint(message)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		length, err := binary.ReadUvarint(message)
		if err != nil {
			return err
		}
		if tag%(1<<typeBits) != hasLength {
			return fmt.Errorf("field %d of a list is of an unknown type", tag>>typeBits)
		}
		content := &io.LimitedReader{R: message, N: int64(length)}
		if err := visit(tag>>typeBits, content); err != nil {
			return err
		}
		if _, err := io.CopyN(io.Discard, content, content.N); err != nil {
			return err
		}
	}
}

// decodeJSONList is for a proxy that does not pass protobuf on.
func decodeJSONList[T item](reply io.Reader, empty T, visit func(T)) (metav1.ListMeta, error) {
	content, err := io.ReadAll(reply)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	decoded, err := runtime.Decode(unstructured.UnstructuredJSONScheme, content)
	list, isList := decoded.(*unstructured.UnstructuredList)
	if !isList || err != nil {
		return metav1.ListMeta{}, errors.New("the reply is no list, in protobuf or in JSON")
	}
	for _, fields := range list.Items {
		object := empty.DeepCopyObject().(T)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields.Object, object); err != nil {
			return metav1.ListMeta{}, err
		}
		visit(object)
	}
	return metav1.ListMeta{ResourceVersion: list.GetResourceVersion(), Continue: list.GetContinue()}, nil
}
