package check

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// mendedCilium is the first release that keeps an unready pod's connections.
const mendedCilium = "1.18.5"

// cilium warns of a Cilium under which a withdrawal resets open connections. The
// node's own pods show its version. Whether it balances by packet is in a
// ConfigMap, which the agent may not read.
func (d *Doctor) cilium(pods []model.Pod) {
	for _, pod := range pods {
		running, known := imageVersion(pod.Cilium)
		if d.Features.Withdraw && known && running.LessThan(version.MustParseGeneric(mendedCilium)) {
			d.add(Warn, "cilium", "Cilium "+running.String()+" can reset the open connections of a pod that leaves its endpoints",
				"upgrade Cilium to "+mendedCilium+" or later, or set --endpoint-delay=0 and give your pods a preStop sleep")
			return
		}
	}
}

// imageVersion reads an image's tag, as in cilium:v1.17.4@sha256:0a1b.
func imageVersion(image string) (v *version.Version, known bool) {
	name, _, _ := strings.Cut(image, "@")
	_, tag, _ := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	v, err := version.ParseGeneric(tag)
	return v, err == nil
}
