package gate

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lastcall-agent/lastcall/test/certs"
)

const review = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"7","name":"web","namespace":"shop",
	"resource":{"version":"v1","resource":"pods"},"subResource":"eviction","userInfo":{"username":"drainer"},"dryRun":false,
	"object":{"kind":"Eviction","metadata":{"name":"web"}}}}`

func post(t *testing.T, body string) (*stage, *httptest.ResponseRecorder) {
	s, reply := newStage(), httptest.NewRecorder()
	s.gate(t).Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/evictions?timeout=10s", strings.NewReader(body)))
	return s, reply
}

func TestReviews(t *testing.T) {
	_, reply := post(t, review)
	assert.JSONEq(t, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"7","allowed":false,"status":{"metadata":{},
		"code":429,"reason":"TooManyRequests",
		"message":"lastcall holds shop/web for at most 5m more: asking the agent on node a to replace it first"}}}`, reply.Body.String())

	for _, edit := range [][2]string{
		{`"dryRun":false`, `"dryRun":true`},
		{`"kind":"Eviction"`, `"deleteOptions":{"dryRun":["All"]}`},
		{`"kind":"Eviction"`, `"deleteOptions":{"preconditions":{"uid":"2"}}`},
		{`{"name":"web"}`, `{"labels":{"lastcall/own":"true"}}`},
		{`"eviction"`, `"exec"`},
	} {
		s, reply := post(t, strings.Replace(review, edit[0], edit[1], 1))
		assert.JSONEq(t, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"7","allowed":true}}`, reply.Body.String(), edit[1])
		assert.Zero(t, s.writes, edit[1])
	}
}

func TestBadRequests(t *testing.T) {
	for body, want := range map[string]int{
		"":           http.StatusBadRequest,
		"null":       http.StatusBadRequest,
		review[:100]: http.StatusBadRequest,
		`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}`:   http.StatusBadRequest,
		strings.Replace(review, "io/v1", "io/v1beta1", 1):                 http.StatusBadRequest,
		strings.Replace(review, `{"name":"web"}`, `7`, 1):                 http.StatusBadRequest,
		strings.Replace(review, "drainer", strings.Repeat("x", 1<<20), 1): http.StatusRequestEntityTooLarge,
	} {
		s, reply := post(t, body)
		assert.Equal(t, want, reply.Code, body[:min(len(body), 200)])
		assert.Zero(t, s.writes)
	}
}

func TestTheCertificateIsReloaded(t *testing.T) {
	dir := t.TempDir()
	files := KeyPair{filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")}
	write := func(path string, content []byte) { require.NoError(t, os.WriteFile(path, content, 0o600)) }
	g := newStage().gate(t)
	certificate := g.certificates(files)
	served := func() []string {
		pair, err := certificate(nil)
		require.NoError(t, err)
		return pair.Leaf.DNSNames
	}
	require.ErrorContains(t, g.Serve(t.Context(), "127.0.0.1:0", files), "--tls-cert-file")

	cert, key := certs.SelfSigned(t, "first")
	write(files.CertFile, cert)
	write(files.KeyFile, key)
	assert.Equal(t, []string{"first"}, served())
	cert, key = certs.SelfSigned(t, "second")
	write(files.CertFile, cert)
	assert.Equal(t, []string{"first"}, served(), "the key is yet to come")
	write(files.KeyFile, key)
	assert.Equal(t, []string{"second"}, served())
}
