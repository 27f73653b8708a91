package web

import (
	"encoding"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/listener/internal/httpapi"
	"github.com/bargemq/barge/listener/internal/httpcall"
	"github.com/bargemq/barge/listener/internal/mqadmin"
	"github.com/bargemq/barge/listener/internal/mqrest"
)

var update = flag.Bool("update", false, "rewrite the schemas in openapi.json from the Go types")

type document struct {
	OpenAPI    string                                `json:"openapi"`
	Info       json.RawMessage                       `json:"info"`
	Security   json.RawMessage                       `json:"security"`
	Paths      map[string]map[string]json.RawMessage `json:"paths"`
	Components struct {
		SecuritySchemes json.RawMessage `json:"securitySchemes"`
		Parameters      json.RawMessage `json:"parameters"`
		Responses       json.RawMessage `json:"responses"`
		Schemas         json.RawMessage `json:"schemas"`
	} `json:"components"`
}

func readDocument(t *testing.T) (d document) {
	require.NoError(t, json.Unmarshal(openAPI, &d))
	return d
}

func TestOpenAPIHasEveryRouteAndNoOther(t *testing.T) {
	described := []string{"GET /{$}", "GET /console/"} // which are for browsers
	// OpenAPI has no way to say that a parameter may have slashes.
	described = append(described, "POST /ibmmq/rest/{version}/messaging/qmgr/{manager}/topic/{levels...}")
	for path, operations := range readDocument(t).Paths {
		for method := range operations {
			described = append(described, strings.ToUpper(method)+" "+path)
		}
	}
	served := slices.DeleteFunc(slices.Collect(maps.Keys(new(Server).table())), func(pattern string) bool {
		return strings.HasSuffix(pattern, " /ws") // which is STOMP's
	})
	require.ElementsMatch(t, served, described)
}

func TestOpenAPIHasEveryFieldAndNoOther(t *testing.T) {
	schemas := map[string]*schema{}
	for name, value := range map[string]any{
		"Identity": admin.Identity{}, "Session": admin.Session{}, "Status": admin.Status{}, "Manager": config.Manager{}, "Listener": config.Listener{},
		"QueueStatus": admin.QueueStatus{}, "ChannelStatus": admin.ChannelStatus{}, "Moved": admin.Moved{}, "Changed": admin.Changed{}, "Pong": admin.Pong{},
		"Message": httpapi.ListedMessage{}, "Refusal": httpcall.Refusal{}, "Causes": httpapi.Causes{},
		"MessageList": mqrest.List{}, "MessagingErrors": mqrest.Errors{}, "QueueRights": admin.QueueRights{},
		"SignInOptions": httpapi.SignInOptions{}, "MoveOptions": httpapi.MoveOptions{},
		"ControlOptions": httpapi.ControlOptions{}, "PutOptions": httpapi.PutOptions{}, "Stored": httpapi.Stored{},
		"SiteStatus": admin.SiteStatus{}, "TraceEvent": admin.TraceEvent{},
		"SubscriptionStatus": admin.SubscriptionStatus{}, "Retained": admin.Retained{},
		"MQSCCommand": mqadmin.Command{}, "MQSCAnswer": mqadmin.Answer{},
		"Login": mqadmin.Login{}, "LoggedIn": mqadmin.LoggedIn{},
	} {
		if schemas[name] = schemaOf(reflect.TypeOf(value)); strings.HasSuffix(name, "Options") {
			schemas[name].Required = nil
			for _, option := range schemas[name].Properties {
				option.nullable = false // its pointer only says that it may be left out
			}
		}
	}
	want, err := json.Marshal(schemas)
	require.NoError(t, err)
	d := readDocument(t)
	if *update {
		d.Components.Schemas = want
		text, err := json.MarshalIndent(d, "", "  ")
		require.NoError(t, err)
		require.NoError(t, os.WriteFile("openapi.json", append(text, '\n'), 0o644))
	}
	require.JSONEq(t, string(want), string(d.Components.Schemas), "if the change is meant: go test ./listener/web -run OpenAPI -update")
}

type schema struct {
	Type        string             `json:"type,omitempty"`
	Format      string             `json:"format,omitempty"`
	Encoding    string             `json:"contentEncoding,omitempty"`
	Description string             `json:"description,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Values      *schema            `json:"additionalProperties,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Required    []string           `json:"required,omitempty"`

	nullable bool
}

// MarshalJSON gives a schema that may be null a list of types, as OpenAPI 3.1 does.
func (s schema) MarshalJSON() ([]byte, error) {
	type plain schema
	if !s.nullable {
		return json.Marshal(plain(s))
	}
	return json.Marshal(struct {
		Types []string `json:"type"`
		plain
	}{[]string{s.Type, "null"}, plain(s)})
}

// schemaOf follows the rules of encoding/json.
func schemaOf(t reflect.Type) *schema {
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Time]():
		return &schema{Type: "string", Format: "date-time"}
	case t == reflect.TypeFor[[]byte]():
		return &schema{Type: "string", Encoding: "base64"}
	case t == reflect.TypeFor[mqadmin.Value]():
		return &schema{Description: "text, a number, or a list of those"}
	case t.Kind() == reflect.Pointer:
		return schemaOf(t.Elem())
	case t.Kind() == reflect.String, t.Implements(reflect.TypeFor[encoding.TextMarshaler]()):
		return &schema{Type: "string"}
	case t.Kind() == reflect.Bool:
		return &schema{Type: "boolean"}
	case zero.CanInt(), zero.CanUint():
		return &schema{Type: "integer", Format: "int64"}
	case zero.CanFloat():
		return &schema{Type: "number"}
	case t.Kind() == reflect.Slice:
		return &schema{Type: "array", Items: schemaOf(t.Elem())}
	case t.Kind() == reflect.Map:
		return &schema{Type: "object", Values: schemaOf(t.Elem())}
	}
	s := &schema{Type: "object", Properties: map[string]*schema{}}
	for _, field := range reflect.VisibleFields(t) {
		name, omitted, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" || !field.IsExported() || name == "-" {
			continue
		}
		if name == "" {
			name = field.Name
		}
		s.Properties[name] = schemaOf(field.Type)
		s.Properties[name].nullable = field.Type.Kind() == reflect.Pointer && omitted == ""
		if s.Properties[name].Description = field.Tag.Get("help"); omitted == "" {
			s.Required = append(s.Required, name)
		}
	}
	return s
}
