package model

import "time"

// Balancer is a load balancer that sends requests straight to pods, and goes on
// doing so to one that is marked unready. The zero value is none.
type Balancer struct {
	// Name fits into a sentence.
	Name string
	// Lag is how long it may take to drop a pod that has begun to terminate.
	Lag time.Duration
}

// The known ones. Their lags are what their vendors advise, or their users report.
var (
	AWSApplicationBalancer = Balancer{"an AWS load balancer with IP targets", 20 * time.Second}
	AWSNetworkBalancer     = Balancer{"an AWS network load balancer with IP targets", 2 * time.Minute}
	GoogleEndpointGroup    = Balancer{"a GKE network endpoint group (NEG)", time.Minute}
	AzureGateway           = Balancer{"an Azure Application Gateway (AGIC)", 90 * time.Second}
)

// Slower returns the one that takes longer.
func (b Balancer) Slower(other Balancer) Balancer {
	if other.Lag > b.Lag {
		return other
	}
	return b
}
