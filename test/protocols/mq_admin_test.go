package protocols

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
)

const (
	mqscPath  = "/ibmmq/rest/v2/admin/action/qmgr/QM1/mqsc"
	loginPath = "/ibmmq/rest/v2/login"
	annsLogin = `{"username": "ann", "password": "sesame"}`
)

func withCookie(v harness.HTTPClient, login harness.Response) harness.HTTPClient {
	login.RequireThat(http.StatusNoContent, "")
	cookie, _, _ := strings.Cut(login.Header.Get("Set-Cookie"), ";")
	return v.With("Cookie", cookie)
}

func runCommand(v harness.HTTPClient, text string) harness.Response {
	return v.Do("POST", mqscPath, fmt.Sprintf(`{"type": "runCommand", "parameters": {"command": %q}}`, text))
}

func TestRESTRunsMQSCAsTextAndAsJSON(t *testing.T) {
	t.Parallel()
	m, v := startWithREST(t, "")
	run := func(verb, rest string) string {
		return v.Do("POST", mqscPath,
			fmt.Sprintf(`{"type": "runCommandJSON", "command": %q, "qualifier": "qlocal", %s}`, verb, rest)).Body
	}
	const succeeded = `{"overallCompletionCode": 0, "overallReasonCode": 0,
		"commandResponse": [{"completionCode": 0, "reasonCode": 0, %s}]}`
	require.JSONEq(t, fmt.Sprintf(succeeded, `"message": ["AMQ8006I: Barge queue created."]`),
		run("define", `"name": "in.q", "parameters": {"descr": "it's (mine); END", "maxdepth": 7, "share": "no"}`))
	m.Barge("put", "in.q", "x")
	require.JSONEq(t, fmt.Sprintf(succeeded, `"parameters": {"queue": "in.q", "type": "QLOCAL", "curdepth": 1,
		"descr": "it's (mine); END", "maxdepth": 7, "share": "no"}`),
		run("display", `"name": "*", "parameters": {"where": "curdepth GT 0"},
			"responseParameters": ["descr", "maxdepth", "share"]`))
	require.Regexp(t, `"overallCompletionCode":2,"overallReasonCode":3008,.*"reasonCode":2085,"message":\["AMQ8147E`,
		run("display", `"name": "IN.Q"`))

	runCommand(v, "DISPLAY QLOCAL('in.q') CURDEPTH").
		RequireThat(200, `"text":["AMQ8409I: Display Queue details.   QUEUE(in.q) `)
	runCommand(v, "DEFINE QLOCAL('in.q')").RequireThat(200, `"reasonCode":4001`)
	runCommand(v, "DEFINE QLOCAL(B) DEFBIND(OPEN)").RequireThat(200, "without meaning in Barge: DEFBIND")
	runCommand(v, "").RequireThat(400, "not one command")
	runCommand(v, strings.Repeat(" ", 64<<10)).RequireThat(413, "64 KiB")
	elsewhere := strings.Replace(mqscPath, "QM1", "QM2", 1)
	v.Do("POST", elsewhere, `{"type":"runCommand","parameters":{"command":"PING QMGR"}}`).
		RequireThat(404, `"reasonCode":2058`)
}

func TestRESTLoginGivesTheCallersOwnRights(t *testing.T) {
	t.Parallel()
	m := harness.StartSecuredManager(t)
	bare := harness.NewHTTPClient(t, m.Plain)
	bare.Get(loginPath).RequireThat(401, "")
	wrong := bare.Do("POST", loginPath, strings.Replace(annsLogin, "sesame", "barley", 1))
	wrong.RequireThat(401, "")
	require.Empty(t, wrong.Header.Get("Set-Cookie"))

	login := bare.Do("POST", loginPath, annsLogin)
	require.Regexp(t, `^LtpaToken2=.+; Path=/ibmmq/; Expires=.+; HttpOnly; SameSite=Strict$`,
		login.Header.Get("Set-Cookie"))
	unguarded := withCookie(bare, login)
	ann := unguarded.With(harness.CSRFHeader, "")
	require.JSONEq(t, `{"user": [{"name": "ann", "role": ["MQWebUser"], "authenticationMechanism": "form"}]}`,
		unguarded.Get(loginPath).Body)
	require.Contains(t, runCommand(ann, "DISPLAY QLOCAL(Q)").Body, `"reasonCode":2035`)
	require.NotContains(t, ann.Get("/api/v1/session").Body, `"ann"`, "only IBM's routes take the cookie")

	m.Barge("grant", "ann", "--admin", "display")
	m.Barge("grant", "ann", "Q", "deliver")
	runCommand(ann, "DISPLAY QLOCAL(Q)").RequireThat(200, "AMQ8409I")
	runCommand(ann, "DELETE QLOCAL(Q)").RequireThat(200, `"reasonCode":2035`)
	ann.Do("POST", harness.RESTQ, "x").RequireThat(201, "")
	runCommand(unguarded, "DISPLAY QLOCAL(Q)").RequireThat(403, harness.CSRFHeader)
	unguarded.Do("DELETE", loginPath, "").RequireThat(403, harness.CSRFHeader)

	logout := ann.Do("DELETE", loginPath, "")
	logout.RequireThat(204, "")
	require.Contains(t, logout.Header.Get("Set-Cookie"), "Max-Age=0")
	runCommand(ann, "DISPLAY QLOCAL(Q)").RequireThat(401, "")
}

func TestShortCorrelationIDIsPaddedInV2AndSelectsEitherWay(t *testing.T) {
	t.Parallel()
	m := harness.StartSecuredManager(t)
	m.Barge("grant", "ann", "Q", "deliver", "fetch", "browse")
	v := harness.NewHTTPClient(t, m.WithUser).With(harness.CSRFHeader, "")
	const header = "ibm-mq-md-correlationId"
	v2 := harness.RESTPath("v2", "Q")
	padded := hex.EncodeToString([]byte("order 7")) + strings.Repeat("00", 17)

	m.Barge("put", "Q", "other", "--correl-id", "order 70")
	m.Barge("put", "Q", "text", "--correl-id", "order 7")
	got := v.Do("DELETE", v2+"?correlationId="+padded, "")
	got.RequireThat(200, "text")
	require.Equal(t, padded, got.Header.Get(header))

	for range 2 {
		v.With(header, padded).Do("POST", v2, "reply").RequireThat(201, "")
	}
	require.Equal(t, "order 7\n", m.Barge("get", "Q", "--correl-id", "order 7", "--count", "1",
		"--exec", "--", "printenv", "BARGE_CORREL_ID"))
	stomp := harness.ConnectSTOMP(t, m.WithUser)
	stomp.Subscribe("Q", "auto", "selector:JMSCorrelationID = 'order 7'")
	require.Equal(t, "order 7", stomp.Message("reply").Headers["correlation-id"])
}
