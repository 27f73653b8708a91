package mqadmin

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/wire"
)

func statementIn(body string) (mqsc.Statement, error) {
	command, err := parseBody[Command]([]byte(body))
	if err != nil {
		return mqsc.Statement{}, err
	}
	return command.statement()
}

func jsonCommand(verb, rest string) string {
	return `{"type":"runCommandJSON","command":"` + verb + `","qualifier":"ql"` + rest + "}"
}

func TestJSONBecomesOneCommand(t *testing.T) {
	for rest, want := range map[string]string{
		`,"name":"a'b"`: "QLOCAL('a''b')",
		`,"parameters":{"descr":"a) b","target":"q","usage":"xmitq"}`: "QLOCAL DESCR('a) b') TARGET('q') USAGE(xmitq)",
		`,"parameters":{"force":"no","replace":true,"share":"no"}`:    "QLOCAL REPLACE NOSHARE",
		`,"parameters":{"authadd":["get","put"],"maxdepth":5}`:        "QLOCAL AUTHADD(get,put) MAXDEPTH(5)",
		`,"parameters":{"where":"descr LK 'a b*'"}`:                   "QLOCAL WHERE(DESCR LK 'a b*')",
		`,"responseParameters":["all"]`:                               "QLOCAL ALL",
	} {
		got, err := statementIn(jsonCommand("display", rest))
		require.NoError(t, err)
		require.Equal(t, "DISPLAY "+want, got.Text)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	for body, want := range map[string]string{
		``:                      "not the JSON",
		`{"type":"run"}`:        "is unknown",
		`{"type":"run"}{}`:      "send one object",
		`{"type":"runCommand"}`: "takes only",
		`{"type":"runCommand","parameters":{"command":"PING QMGR;PING QMGR"}}`: "not one command",
		`{"type":"runCommandJSON"}`:                                "needs a",
		jsonCommand("display", `,"nayn":"Q"`):                      "unknown field",
		jsonCommand("delete ql(a)", ""):                            "not a keyword",
		jsonCommand("delete", `,"responseParameters":["purge"]`):   "only for display",
		jsonCommand("define", `,"parameters":{"descr":null}`):      "takes text",
		jsonCommand("define", `,"parameters":{"replace":"maybe"}`): "YES, NO",
	} {
		_, err := statementIn(body)
		require.ErrorContains(t, err, want, body)
	}
}

func TestShownValuesHaveTheirTypes(t *testing.T) {
	got, err := json.Marshal(parametersOf([]string{
		"QUEUE(123)", "CURDEPTH(7)", "DESCR(42)", "BOQNAME( )", "NOTRIGGER", "SHARE",
		"AUTHLIST(GET,PUT)", "CONNAME(h(1))",
	}))
	require.NoError(t, err)
	require.JSONEq(t, `{"queue":"123","curdepth":7,"descr":"42","boqname":"","trigger":"no","share":"yes",
		"authlist":["GET","PUT"],"conname":"h(1)"}`, string(got))
}

func FuzzRequest(f *testing.F) {
	f.Add(jsonCommand("define", `,"name":"Q","parameters":{"a":[1, "b", true],"where":"a b"}`))
	f.Add(`{"type":"runCommand","parameters":{"command":"DISPLAY QMGR"}}`)
	f.Fuzz(func(t *testing.T, body string) {
		statement, err := statementIn(body)
		if err != nil {
			require.Equal(t, wire.BadOption, wire.ReasonOf(err))
			return
		}
		require.True(t, statement.Text != "" || statement.Cut)
	})
}
