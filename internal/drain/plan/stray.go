package plan

import "github.com/lastcall-agent/lastcall/internal/model"

// Stranded reports whether a pod must be given back to its ReplicaSet, given
// that no drain of the agent's is under way. A manual drain's pods are its own
// business for as long as the node is cordoned.
func Stranded(pod model.Pod, node model.Node) bool {
	return pod.Release != nil && !pod.Terminating() && (!pod.Release.Manual || !node.Cordoned)
}

// LeftOut is Stranded for a pod that must be put back into its endpoints.
func LeftOut(pod model.Pod, node model.Node) bool {
	return pod.Withdrawn != "" && !pod.Terminating() && (pod.Withdrawn != model.ByHand || !node.Cordoned)
}
