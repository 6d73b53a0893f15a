package kube

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

func TestAListIsDecodedWholeOrFails(t *testing.T) {
	sent := &corev1.PodList{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: "next"},
		Items: []corev1.Pod{
			{ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"app": "a"}}},
			{ObjectMeta: metav1.ObjectMeta{Name: "b", Annotations: map[string]string{"long": strings.Repeat("x", 5000)}}},
		},
	}
	for name, encoder := range map[string]runtime.Encoder{
		"protobuf": protobuf.NewSerializer(nil, nil), "JSON": json.NewSerializerWithOptions(nil, nil, nil, json.SerializerOptions{}),
	} {
		reply, err := runtime.Encode(encoder, sent)
		require.NoError(t, err)
		for length := range len(reply) + 1 {
			var pods []corev1.Pod
			meta, err := decodeList(bytes.NewReader(reply[:length]), &corev1.Pod{}, func(pod *corev1.Pod) {
				pods = append(pods, corev1.Pod{ObjectMeta: pod.ObjectMeta})
			})
			if err == nil || length == len(reply) {
				require.NoError(t, err, name)
				require.Equal(t, sent.Items, pods, "%s cut to %d bytes", name, length)
				require.Equal(t, sent.ListMeta, meta, name)
			}
		}
	}
}

func TestAReplyThatIsNoListIsNotAnEmptyOne(t *testing.T) {
	for _, reply := range []string{"", "{}", "null", "<html>sign in</html>", `{"kind":"Status"}`, protobufMagic} {
		_, err := decodeList(strings.NewReader(reply), &corev1.Pod{}, func(*corev1.Pod) {})
		assert.Error(t, err, reply)
	}
}
