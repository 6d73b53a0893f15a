package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"slices"
	"time"

	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// clientCA signs the certificates that kubelets and people log in with.
type clientCA struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
}

func (c *Cluster) newClientCA(t T) []byte {
	c.ca.key = Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	c.ca.certificate = Must(cert.NewSelfSignedCACert(cert.Config{CommonName: "rig", NotBefore: time.Now().Add(-time.Hour)}, c.ca.key))(t)
	return Must(cert.EncodeCertificates(c.ca.certificate))(t)
}

// KubeletPEM returns a node's certificate and key in one file's worth, as the
// kubelet keeps them.
func (c *Cluster) KubeletPEM(t T, node string, valid time.Duration) []byte {
	return c.sign(t, valid, "system:node:"+node, "system:nodes")
}

// As returns the credential of a user in the given groups.
func (c *Cluster) As(t T, user string, groups ...string) api.AuthInfo {
	pem := c.sign(t, time.Hour, user, groups...)
	return api.AuthInfo{ClientCertificateData: pem, ClientKeyData: pem}
}

func (c *Cluster) sign(t T, valid time.Duration, user string, groups ...string) []byte {
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	signed := Must(x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:   pkix.Name{CommonName: user, Organization: groups},
		NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().Add(valid),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, c.ca.certificate, key.Public(), c.ca.key))(t)
	return slices.Concat(Must(cert.EncodeCertificates(&x509.Certificate{Raw: signed}))(t), Must(keyutil.MarshalPrivateKeyToPEM(key))(t))
}
