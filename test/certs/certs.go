// Package certs makes certificates for tests.
package certs

import (
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"
)

// SelfSigned returns a host's certificate and its key, in PEM.
func SelfSigned(t require.TestingT, host string) (certificate, key []byte) {
	certificate, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	require.NoError(t, err)
	return certificate, key
}
