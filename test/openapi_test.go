package test

import (
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/site"
)

const openAPIFile = "../listener/web/openapi.json"

// A contract is the OpenAPI file, to which every visitor holds every answer.
type contract struct {
	Paths map[string]map[string]struct {
		Parameters []contractParameter
		Responses  map[string]contractResponse
	}
	Components struct {
		Parameters map[string]contractParameter
		Responses  map[string]contractResponse
	}

	routes  http.ServeMux
	mu      sync.Mutex
	schemas *jsonschema.Compiler
}

type contractParameter struct {
	Ref      string `json:"$ref"`
	Name, In string
}

type contractResponse struct {
	Ref     string `json:"$ref"`
	Content map[string]struct{}
}

var theContract = sync.OnceValues(func() (*contract, error) {
	c := &contract{schemas: jsonschema.NewCompiler()}
	text, err := os.ReadFile(openAPIFile)
	if err == nil {
		err = json.Unmarshal(text, c)
	}
	if err != nil {
		return nil, err
	}
	for path, operations := range c.Paths {
		for method := range operations {
			c.routes.Handle(strings.ToUpper(method)+" "+path, http.NotFoundHandler())
		}
	}
	// The file leaves room for new fields. Today's answers may have none.
	closed, err := jsonschema.UnmarshalJSON(strings.NewReader(strings.ReplaceAll(string(text), `"properties": {`+"\n", `"unevaluatedProperties": false, "properties": {`)))
	if err != nil {
		return nil, err
	}
	c.schemas.AssertFormat()
	return c, c.schemas.AddResource("urn:barge", closed)
})

func lastPart(ref string) string { return ref[strings.LastIndex(ref, "/")+1:] }

// requireAsDescribed returns the route's pattern, if the file has it.
func (r response) requireAsDescribed(request *http.Request) string {
	r.t.Helper()
	c, err := theContract()
	require.NoError(r.t, err)
	_, pattern := c.routes.Handler(request)
	method, path, _ := strings.Cut(pattern, " ")
	operation, described := c.Paths[path][strings.ToLower(method)]
	if !described || r.status == http.StatusRequestHeaderFieldsTooLarge { // which comes before any route
		return ""
	}
	status := strconv.Itoa(r.status)
	if _, listed := operation.Responses[status]; !listed {
		require.GreaterOrEqual(r.t, r.status, 400, "%s has no such answer", pattern)
		status = "default"
	}
	want, at := operation.Responses[status], fmt.Sprintf("#/paths/%s/%s/responses/%s", url.PathEscape(strings.ReplaceAll(path, "/", "~1")), strings.ToLower(method), status)
	if want.Ref != "" {
		want, at = c.Components.Responses[lastPart(want.Ref)], want.Ref
	}
	if status != "default" {
		unknown := request.URL.Query()
		for _, p := range operation.Parameters {
			unknown.Del(p.Name + c.Components.Parameters[lastPart(p.Ref)].Name)
		}
		require.Empty(r.t, unknown, "%s takes more parameters", pattern)
	}
	if len(want.Content) == 0 {
		require.Empty(r.t, r.body, pattern)
		return pattern
	}
	mediaType, _, _ := mime.ParseMediaType(r.header.Get("Content-Type"))
	if require.Contains(r.t, want.Content, mediaType, pattern); mediaType == "application/json" && request.Method != http.MethodHead {
		require.NoError(r.t, c.validate(at+"/content/application~1json/schema", r.body), "%s: %s", pattern, r.body)
	}
	return pattern
}

func (c *contract) validate(at, body string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	schema, err := c.schemas.Compile("urn:barge" + at)
	if err != nil {
		return err
	}
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(body))
	if err != nil {
		return err
	}
	return schema.Validate(value)
}

func TestEveryRouteSucceedsAsOpenAPIDescribes(t *testing.T) {
	t.Parallel()
	partner := site.FreeAddress()
	m, v := startWithHTTP(t, strings.Replace(sender(partner), "'A'", "'QM1'", 1)+oneQueue+"[[queue]]\nname = 'K'"+kernelKeys())
	startManager(t, receiver(partner, "127.0.0.1"))
	m.awaitChannel("LINK", admin.Running, "")
	id, err := m.dial().Put(patient(t), "Q", client.Message{Body: []byte{0xff}, Properties: map[string]string{"a": "b"}, Attachments: []client.Attachment{client.AttachFile(openAPIFile)}})
	require.NoError(t, err)
	c, err := theContract()
	require.NoError(t, err)

	v = v.with(csrfHeader, "")
	session := v.do("POST", "/api/v1/session", codeIn(t, m.barge("console")))
	tried := []string{session.pattern, v.with("Authorization", "Bearer "+decoded[admin.Session](session).Token).do("DELETE", "/api/v1/session", "").pattern}
	for _, request := range []string{
		"GET /healthz", "GET /readyz", "GET /metrics", "GET openapi.json", "GET session", "GET status", "GET manager", "GET listeners", "GET queues", "GET queues/K",
		"GET queues/Q/messages", "GET queues/Q/messages/" + id.String() + "/body", "POST queues/Q/move {\"reason\":1}", "GET channels", "GET channels/LINK",
		"POST channels/LINK/ping", "POST channels/LINK/restart", "POST channels/LINK/stop", "POST channels/LINK/start",
		"POST " + restPath("v3", "K") + " x", "GET " + restPath("v3", "Q"), "GET " + restPath("v3", "Q") + "list", "DELETE " + restPath("v3", "K") + "?wait=30000",
	} {
		parts := append(strings.Fields(request), "")
		if !strings.HasPrefix(parts[1], "/") {
			parts[1] = "/api/v1/" + parts[1]
		}
		r := v.do(parts[0], parts[1], parts[2])
		require.Contains(t, []int{200, 201}, r.status, "%s: %s", request, r.body)
		tried = append(tried, r.pattern)
	}
	for path, operations := range c.Paths {
		for method := range operations {
			require.Contains(t, tried, strings.ToUpper(method)+" "+path)
		}
	}
	require.ErrorContains(t, c.validate("#/components/schemas/Moved", `{"moved": 1, "left": 0, "new": 1}`), "new")
	require.ErrorContains(t, c.validate("#/components/schemas/Moved", `{"moved": 1}`), "left")

	v.get("/api/v1/nothing").requireThat(404, `{"reason":2046,"error":"there is no route`)
	v.get("/ibmmq/rest/v3/admin/qmgr").requireThat(404, `"reasonCode":2046`)
	wrong := v.do("PUT", restPath("v2", "Q"), "")
	wrong.requireThat(405, `"reasonCode":2046`)
	require.Equal(t, "GET, HEAD, POST, DELETE", wrong.header.Get("Allow"))
}
