package workload

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/lastcall-agent/lastcall/internal/model"
)

// deployment replaces a running pod once that has lost the label which ties it
// to its ReplicaSet.
var deployment = Replacer{
	Trigger:         OnEviction,
	Scales:          true,
	kind:            model.Deployment,
	recognises:      isOfADeployment,
	name:            deploymentName,
	resource:        model.Deployments,
	owns:            deploymentOwns,
	interchangeable: true,
	release:         deploymentRelease,
	obstacle:        deploymentObstacle,
}

func isOfADeployment(pod *model.Pod) bool {
	return pod.Owner.Kind == model.ReplicaSet && !pod.Owner.Custom && pod.Labels[model.HashLabel] != ""
}

// deploymentName relies on a Deployment naming each ReplicaSet after itself and
// the template's hash.
func deploymentName(pod *model.Pod) string {
	return strings.TrimSuffix(pod.Owner.Name, "-"+pod.Labels[model.HashLabel])
}

// maxName is the length at which a ReplicaSet's name is cut.
const maxName = 253

func deploymentOwns(c *model.Controller, pod *model.Pod) bool {
	name, hashed := strings.CutSuffix(pod.Owner.Name, "-"+pod.Labels[model.HashLabel])
	named := name == c.Name || (len(pod.Owner.Name) == maxName && strings.HasPrefix(c.Name, name))
	return pod.Owner.Kind == model.ReplicaSet && hashed && named && c.Selector.Matches(labels.Set(pod.Labels))
}

func deploymentRelease(c *model.Controller, pod *model.Pod) model.Release {
	return model.Release{Deployment: c.Name, Hash: pod.Labels[model.HashLabel]}
}

func deploymentObstacle(w Workload) string {
	for _, s := range w.Services {
		if s.Selector.Has(model.HashLabel) {
			return fmt.Sprintf("Service %s selects on %s", s.Name, model.HashLabel)
		}
	}
	for _, b := range w.Budgets {
		_, byHash := b.Selector.RequiresExactMatch(model.HashLabel)
		if byHash {
			return fmt.Sprintf("budget %s selects on %s", b.Name, model.HashLabel)
		}
	}
	return ""
}
