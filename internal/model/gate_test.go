package model

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheGatesMarksOfVersion1OpenWhole(t *testing.T) {
	content, err := os.ReadFile("testdata/eviction-v1.json")
	require.NoError(t, err)
	var marks map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(content, &marks))
	a := ParseAnnotations(map[string]string{RequestAnnotation: string(marks[RequestAnnotation]), AnswerAnnotation: string(marks[AnswerAnnotation])})

	request, err := json.Marshal(a.Request)
	require.NoError(t, err)
	assert.JSONEq(t, string(marks[RequestAnnotation]), string(request))
	answer, err := json.Marshal(a.Answer)
	require.NoError(t, err)
	assert.JSONEq(t, string(marks[AnswerAnnotation]), string(answer))
}

func TestAnUnreadableMarkAsksForNothing(t *testing.T) {
	for _, value := range []string{"true", "null", "{", `{"version":2}`, `{"version":1,"first":"now"}`} {
		assert.Equal(t, Annotations{Marked: true}, ParseAnnotations(map[string]string{RequestAnnotation: value}), value)
	}
}
