package record

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/lastcall-agent/lastcall/internal/model"
	"github.com/lastcall-agent/lastcall/internal/workload"
)

func TestVersion1OpensWhole(t *testing.T) {
	file, err := os.ReadFile("testdata/v1.json")
	require.NoError(t, err)
	var raw struct{ Spec, Status json.RawMessage }
	var stored struct {
		Metadata struct{ Name string }
		Spec     Spec
		Status   Status
	}
	require.NoError(t, json.Unmarshal(file, &raw))
	require.NoError(t, json.Unmarshal(file, &stored))

	again := Drain{stored.Spec.Header, stored.Status.Course}.Store(stored.Spec.Node, stored.Spec.Place, false)
	spec, _ := json.Marshal(again.Spec)
	status, _ := json.Marshal(again.Status)
	assert.Equal(t, stored.Metadata.Name, again.Name)
	assert.JSONEq(t, string(raw.Spec), string(spec))
	assert.JSONEq(t, string(raw.Status), string(status))
}

func TestAnyNodeGivesAValidName(t *testing.T) {
	for _, node := range []string{"a", strings.Repeat("a.", 126) + "a", strings.Repeat("a", 253)} {
		assert.Empty(t, content.IsDNS1123Subdomain(Name(node, time.Now())), node)
	}
}

func TestHarmInWords(t *testing.T) {
	id := workload.ID{Namespace: "shop", Name: "web"}
	down := []Workload{{ID: id, Harm: workload.Harm{Verdict: workload.Down, Down: 4, Ongoing: true}}}
	overridden := []Pod{{Namespace: "shop", Name: "a", Overridden: true, Stop: model.StopClean}}
	for want, course := range map[string]Course{
		"no harm":                               {Pods: overridden},
		"1 workload down: shop/web (4s so far)": {Workloads: down},
		"1 pod killed: shop/a":                  {Pods: []Pod{{Namespace: "shop", Name: "a", Stop: model.StopKilled}}},
		"harm not known, as X":                  {Unmeasured: "X"},
		"1 pod overridden: shop/a; there may be more, as X": {Unmeasured: "X", Pods: overridden},
	} {
		result := Drain{Course: course}.Result()
		assert.Equal(t, want, result.Harm())
		assert.Equal(t, strings.HasPrefix(want, "1"), result.Harmed(), want)
	}
}
