package rig

import (
	"bytes"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

// maxTransaction is etcd's limit on the writes of one call.
const maxTransaction = 128

// Object is one of a built-in kind.
type Object interface {
	runtime.Object
	metav1.Object
}

// Store writes objects into etcd, status and all, under the folder that the API
// server keeps their kind in. Through the server a large cluster takes many minutes.
func Store[O Object](t T, c *Cluster, folder string, objects []O) {
	type put struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	}
	encoder := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	for batch := range slices.Chunk(objects, maxTransaction) {
		var writes []map[string]put
		for _, object := range batch {
			kinds, _, err := scheme.Scheme.ObjectKinds(object)
			require.NoError(t, err)
			object.GetObjectKind().SetGroupVersionKind(kinds[0])
			var value bytes.Buffer
			require.NoError(t, encoder.Encode(object, &value))
			key := path.Join("/registry", folder, object.GetNamespace(), object.GetName())
			writes = append(writes, map[string]put{"requestPut": {[]byte(key), value.Bytes()}})
		}
		body := JSON(t, map[string][]map[string]put{"success": writes})
		response, err := http.Post(c.etcd+"/v3/kv/txn", runtime.ContentTypeJSON, strings.NewReader(body))
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode)
	}
}
