package test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/test/site"
)

// A visitor makes HTTP requests of one listener. Its methods return changed copies.
type visitor struct {
	t      testing.TB
	origin string
	header http.Header
	client *http.Client
}

func visit(t testing.TB, address string) visitor {
	v := visitor{t, "http://" + address, http.Header{}, &http.Client{Transport: new(http.Transport), Timeout: site.Patience}}
	t.Cleanup(v.client.CloseIdleConnections)
	return v
}

// visitOverTLS shows the certificate in a file, if one is named.
func (f fortress) visitOverTLS(certificate string) visitor {
	settings := &tls.Config{RootCAs: x509.NewCertPool()}
	if settings.RootCAs.AddCert(f.certificates.own); certificate != "" {
		pair, err := secure.LoadPair(certificate, certificate)
		require.NoError(f.t, err)
		settings.Certificates = []tls.Certificate{pair}
	}
	v := visit(f.t, f.overTLS)
	v.origin, v.client.Transport.(*http.Transport).TLSClientConfig = "https://"+f.overTLS, settings
	return v
}

func (v visitor) with(name, value string) visitor {
	v.header = v.header.Clone()
	v.header.Set(name, value)
	return v
}

func (v visitor) as(user, password string) visitor {
	return v.with("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

func (v visitor) signedIn(body string) visitor {
	return v.with("Authorization", "Bearer "+decoded[admin.Session](v.do("POST", "/api/v1/session", body)).Token)
}

// codeIn returns the body that signs in with a link from `barge console`.
func codeIn(t testing.TB, link string) string {
	_, code, found := strings.Cut(strings.TrimSpace(link), "/#code=")
	require.True(t, found, link)
	return fmt.Sprintf(`{"code": %q}`, code)
}

type response struct {
	t      testing.TB
	status int
	header http.Header
	body   string
	// pattern is the route, as the OpenAPI file has it.
	pattern string
}

func (v visitor) do(method, path, body string) response {
	v.t.Helper()
	request, err := http.NewRequestWithContext(v.t.Context(), method, v.origin+path, strings.NewReader(body))
	require.NoError(v.t, err)
	request.Header, request.Host = v.header, v.header.Get("Host")
	answer, err := v.client.Do(request)
	require.NoError(v.t, err)
	text, err := io.ReadAll(answer.Body)
	require.NoError(v.t, errors.Join(err, answer.Body.Close()))
	r := response{t: v.t, status: answer.StatusCode, header: answer.Header, body: string(text)}
	r.pattern = r.requireAsDescribed(request)
	return r
}

func (v visitor) get(path string) response { return v.do("GET", path, "") }

func (r response) requireThat(status int, text string) {
	r.t.Helper()
	require.Contains(r.t, r.body, text)
	require.Equal(r.t, status, r.status, r.body)
}

func decoded[T any](r response) (value T) {
	r.t.Helper()
	r.requireThat(http.StatusOK, "")
	require.NoError(r.t, json.Unmarshal([]byte(r.body), &value))
	return value
}
