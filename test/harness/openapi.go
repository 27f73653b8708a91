package harness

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

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
)

// OpenAPIFile is the path of the description of the HTTP routes.
const OpenAPIFile = Checkout + "/listener/web/openapi.json"

// A Contract is the OpenAPI file, against which an HTTPClient checks every answer.
type Contract struct {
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

// LoadContract reads the file once.
var LoadContract = sync.OnceValues(func() (*Contract, error) {
	c := &Contract{schemas: jsonschema.NewCompiler()}
	text, err := os.ReadFile(OpenAPIFile)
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
	closed, err := jsonschema.UnmarshalJSON(strings.NewReader(strings.ReplaceAll(string(text), `"properties": {`+"\n",
		`"unevaluatedProperties": false, "properties": {`)))
	if err != nil {
		return nil, err
	}
	c.schemas.AssertFormat()
	return c, c.schemas.AddResource("urn:barge", closed)
})

func lastPart(ref string) string { return ref[strings.LastIndex(ref, "/")+1:] }

// requireAsDescribed returns the route's pattern, if the file has it.
func (r Response) requireAsDescribed(request *http.Request) string {
	r.t.Helper()
	c, err := LoadContract()
	require.NoError(r.t, err)
	_, pattern := c.routes.Handler(request)
	method, path, _ := strings.Cut(pattern, " ")
	operation, described := c.Paths[path][strings.ToLower(method)]
	if !described || r.Status == http.StatusRequestHeaderFieldsTooLarge { // which comes before any route
		return ""
	}
	status := strconv.Itoa(r.Status)
	if _, listed := operation.Responses[status]; !listed {
		require.GreaterOrEqual(r.t, r.Status, 400, "%s has no such answer", pattern)
		status = "default"
	}
	want := operation.Responses[status]
	at := fmt.Sprintf("#/paths/%s/%s/responses/%s", url.PathEscape(strings.ReplaceAll(path, "/", "~1")),
		strings.ToLower(method), status)
	if want.Ref != "" {
		at = want.Ref
		want = c.Components.Responses[lastPart(at)]
	}
	if status != "default" {
		unknown := request.URL.Query()
		for _, p := range operation.Parameters {
			unknown.Del(p.Name + c.Components.Parameters[lastPart(p.Ref)].Name)
		}
		require.Empty(r.t, unknown, "%s takes more parameters", pattern)
	}
	if len(want.Content) == 0 {
		require.Empty(r.t, r.Body, pattern)
		return pattern
	}
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	require.Contains(r.t, want.Content, mediaType, pattern)
	if mediaType == "application/json" && request.Method != http.MethodHead {
		require.NoError(r.t, c.Validate(at+"/content/application~1json/schema", r.Body), "%s: %s", pattern, r.Body)
	}
	return pattern
}

// Validate checks a JSON body against the schema at a place in the file.
func (c *Contract) Validate(at, body string) error {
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
