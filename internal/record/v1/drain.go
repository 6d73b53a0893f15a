// Package v1 is the Drain resource as the API server has it. `make manifest` generates its
// definition from these types, so the comments of their fields are what kubectl explain
// prints. The server drops any field that the definition lacks.
//
// +groupName=lastcall-agent.github.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-agent/lastcall/internal/record"
)

// Drain is the record of one drain of a node. lastcall history shows it.
//
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name=Notice,type=string,JSONPath=.spec.notice.kind
// +kubebuilder:printcolumn:name=Result,type=string,JSONPath=.status.phase
// +kubebuilder:printcolumn:name=Pods,type=integer,JSONPath=.status.totals.pods
// +kubebuilder:printcolumn:name=Down,type=integer,JSONPath=.status.totals.down
// +kubebuilder:printcolumn:name=Degraded,type=integer,JSONPath=.status.totals.degraded
// +kubebuilder:printcolumn:name=Killed,type=integer,JSONPath=.status.totals.killed
// +kubebuilder:printcolumn:name=Lost,type=integer,JSONPath=.status.totals.lost,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=.spec.started
// +kubebuilder:printcolumn:name=Node,type=string,JSONPath=.spec.node,priority=1
// +kubebuilder:printcolumn:name=Pool,type=string,JSONPath=.spec.pool,priority=1
// +kubebuilder:printcolumn:name=Zone,type=string,JSONPath=.spec.zone,priority=1
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=.spec.instanceType,priority=1
// +kubebuilder:printcolumn:name=Harm,type=string,JSONPath=.status.summary,priority=1
type Drain struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`
	// Which drain it was.
	Spec record.Spec `json:"spec"`
	// How it went, as far as its agent saw.
	// +optional
	Status record.Status `json:"status"`
}

// Stored returns what it says.
func (d *Drain) Stored() record.Stored {
	return record.Stored{Name: d.Name, Spec: d.Spec, Status: d.Status}
}
