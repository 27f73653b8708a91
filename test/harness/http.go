package harness

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
)

// An HTTPClient makes HTTP requests of one listener. Its methods return changed copies.
type HTTPClient struct {
	T      testing.TB
	Origin string
	Header http.Header
	Client *http.Client
}

// NewHTTPClient returns a client with no credentials and no TLS.
func NewHTTPClient(t testing.TB, address string) HTTPClient {
	v := HTTPClient{
		t, "http://" + address, http.Header{}, &http.Client{Transport: new(http.Transport), Timeout: site.Patience},
	}
	t.Cleanup(v.Client.CloseIdleConnections)
	return v
}

// With sets a header.
func (v HTTPClient) With(name, value string) HTTPClient {
	v.Header = v.Header.Clone()
	v.Header.Set(name, value)
	return v
}

// As gives a user's password with each request.
func (v HTTPClient) As(user, password string) HTTPClient {
	return v.With("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+password)))
}

// SignedIn opens a console session, and gives its token with each request.
func (v HTTPClient) SignedIn(body string) HTTPClient {
	return v.With("Authorization", "Bearer "+Decoded[admin.Session](v.Do("POST", "/api/v1/session", body)).Token)
}

// CodeIn returns the body that signs in with a link from `barge console`.
func CodeIn(t testing.TB, link string) string {
	_, code, found := strings.Cut(strings.TrimSpace(link), "/#code=")
	require.True(t, found, link)
	return fmt.Sprintf(`{"code": %q}`, code)
}

// A Response is an answer that has been read, and checked against the OpenAPI file.
type Response struct {
	t      testing.TB
	Status int
	Header http.Header
	Body   string
	// Pattern is the route, as the OpenAPI file has it.
	Pattern string
}

// Do makes a request.
func (v HTTPClient) Do(method, path, body string) Response {
	v.T.Helper()
	request, err := http.NewRequestWithContext(v.T.Context(), method, v.Origin+path, strings.NewReader(body))
	require.NoError(v.T, err)
	request.Header = v.Header
	request.Host = v.Header.Get("Host")
	answer, err := v.Client.Do(request)
	require.NoError(v.T, err)
	text, err := io.ReadAll(answer.Body)
	require.NoError(v.T, errors.Join(err, answer.Body.Close()))
	r := Response{t: v.T, Status: answer.StatusCode, Header: answer.Header, Body: string(text)}
	r.Pattern = r.requireAsDescribed(request)
	return r
}

// Get makes a GET request.
func (v HTTPClient) Get(path string) Response { return v.Do("GET", path, "") }

// RequireThat checks the status, and that the body contains text.
func (r Response) RequireThat(status int, text string) {
	r.t.Helper()
	require.Contains(r.t, r.Body, text)
	require.Equal(r.t, status, r.Status, r.Body)
}

// Decoded returns the JSON in a successful response.
func Decoded[T any](r Response) (value T) {
	r.t.Helper()
	r.RequireThat(http.StatusOK, "")
	require.NoError(r.t, json.Unmarshal([]byte(r.Body), &value))
	return value
}

// CSRFHeader must be on each request of IBM's REST API that changes something.
const CSRFHeader = "ibm-mq-rest-csrf-token"

// RESTPath is where IBM's REST API has the messages of a queue at QM1.
func RESTPath(version, queue string) string {
	return "/ibmmq/rest/" + version + "/messaging/qmgr/QM1/queue/" + url.PathEscape(queue) + "/message"
}

// RESTQ is the RESTPath of Q.
var RESTQ = RESTPath("v3", "Q")
