package metadata

import (
	"context"
	"errors"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Go never proxies loopback, so this takes another address, and a dialler that
// notes where it is sent and goes nowhere. Go also reads the proxy variables
// only once, so no other test in this package may make a request.
func TestAProxyIsNeverUsed(t *testing.T) {
	const service, proxy = "metadata.invalid:80", "proxy.invalid:3128"
	t.Setenv("HTTP_PROXY", "http://"+proxy)
	t.Setenv("NO_PROXY", "nothing.invalid")
	dialled := func(transport *http.Transport) (address string) {
		transport.DialContext = func(_ context.Context, _, to string) (net.Conn, error) {
			address = to
			return nil, errors.New("not dialled")
		}
		client := New("http://" + service)
		client.http.Transport = transport
		_, _, err := client.Fetch(t.Context(), Request{Path: "/"})
		require.Error(t, err)
		return address
	}
	require.Equal(t, proxy, dialled(http.DefaultTransport.(*http.Transport).Clone()), "this test could not fail")
	assert.Equal(t, service, dialled(New("").http.Transport.(*http.Transport)))
}
