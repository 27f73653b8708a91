package protocols

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func TestEveryRouteSucceedsAsOpenAPIDescribes(t *testing.T) {
	t.Parallel()
	partner := site.FreeAddress()
	m, v := startWithHTTP(t, strings.Replace(harness.Sender(partner), "'A'", "'QM1'", 1)+harness.OneQueue+
		"[[queue]]\nname = 'K'"+harness.KernelKeys())
	harness.StartManager(t, harness.Receiver(partner, "127.0.0.1"))
	m.AwaitChannel("LINK", admin.Running, "")
	id, err := m.Dial().Put(harness.Context(t), "Q", client.Message{
		Body:        []byte{0xff},
		Properties:  map[string]string{"a": "b"},
		Attachments: []client.Attachment{client.AttachFile(harness.OpenAPIFile)},
	})
	require.NoError(t, err)
	m.Barge("invite", "LEEDS", "--address", site.FreeAddress())
	m.Barge("subscription", "define", "S", "--topic", "#")
	published, err := m.Dial().Put(harness.Context(t), client.Topic("t"), client.Message{Body: []byte("x")})
	require.NoError(t, err)
	c, err := harness.LoadContract()
	require.NoError(t, err)

	v = v.With(harness.CSRFHeader, "")
	session := v.Do("POST", "/api/v1/session", harness.CodeIn(t, m.Barge("console")))
	tried := []string{session.Pattern, v.With("Authorization", "Bearer "+harness.Decoded[admin.Session](session).Token).
		Do("DELETE", "/api/v1/session", "").Pattern}
	m.Barge("user", "define", "ann")
	m.SetPassword("ann", "sesame")
	login := v.Do("POST", loginPath, annsLogin)
	logout := withCookie(v, login).Do("DELETE", loginPath, "")
	logout.RequireThat(204, "")
	tried = append(tried, login.Pattern, logout.Pattern)
	for _, request := range []string{
		"GET /healthz", "GET /readyz", "GET /metrics", "GET openapi.json", "GET session", "GET status", "GET manager",
		"GET listeners", "GET queues", "GET queues/K", "GET queues/Q/causes",
		"GET session/queues", "GET session/queues/Q", "GET sites", "GET sites/LEEDS", "GET trace?id=" + id.String(),
		"GET queues/Q/messages", "GET queues/Q/messages/" + id.String() + "/body", "POST queues/Q/move {\"reason\":1}",
		"POST queues/Q/messages {\"body\":\"x\"}", "GET channels", "GET channels/LINK",
		"POST topics/t/messages {\"retain\":true}", "GET topics", "GET subscriptions", "GET subscriptions/S",
		"GET subscriptions/S/messages", "GET subscriptions/S/messages/" + published.String() + "/body",
		"GET trace?id=" + published.String(),
		"POST channels/LINK/ping", "POST channels/LINK/restart", "POST channels/LINK/stop", "POST channels/LINK/start",
		"POST " + harness.RESTPath("v3", "K") + " x", "GET " + harness.RESTPath("v3", "Q"),
		"GET " + harness.RESTPath("v3", "Q") + "list", "DELETE " + harness.RESTPath("v3", "K") + "?wait=30000",
		"POST " + restTopics + "news/message x",
		"GET " + loginPath, "POST " + mqscPath + ` {"type":"runCommandJSON","command":"display","qualifier":"qmgr"}`,
	} {
		parts := append(strings.Fields(request), "")
		if !strings.HasPrefix(parts[1], "/") {
			parts[1] = "/api/v1/" + parts[1]
		}
		r := v.Do(parts[0], parts[1], parts[2])
		require.Contains(t, []int{200, 201}, r.Status, "%s: %s", request, r.Body)
		tried = append(tried, r.Pattern)
	}
	for path, operations := range c.Paths {
		for method := range operations {
			require.Contains(t, tried, strings.ToUpper(method)+" "+path)
		}
	}
	require.ErrorContains(t, c.Validate("#/components/schemas/Moved", `{"moved": 1, "left": 0, "new": 1}`), "new")
	require.ErrorContains(t, c.Validate("#/components/schemas/Moved", `{"moved": 1}`), "left")

	v.Get("/api/v1/nothing").RequireThat(404, `{"reason":2046,"error":"there is no route`)
	v.Get("/ibmmq/rest/v3/admin/qmgr").RequireThat(404, `"reasonCode":2046`)
	wrong := v.Do("PUT", harness.RESTPath("v2", "Q"), "")
	wrong.RequireThat(405, `"reasonCode":2046`)
	require.Equal(t, "GET, HEAD, POST, DELETE", wrong.Header.Get("Allow"))
}
