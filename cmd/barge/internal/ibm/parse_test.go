package ibm

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/config/mqsc"
)

func TestFlags(t *testing.T) {
	c, err := crtmqmSyntax.parse(strings.Fields("-qz -p1414 QM -lc -c -q -md /x"))
	require.NoError(t, err)
	require.Equal(t, commandLine{
		values:   map[string][]string{"q": {""}, "z": {""}, "p": {"1414"}, "lc": {""}, "c": {"-q"}, "md": {"/x"}},
		operands: []string{"QM"},
	}, c)
	for _, bad := range []string{"-", "--", "-qy", "-c", "A B", "-lr x"} {
		_, err := crtmqmSyntax.parse(strings.Fields(bad))
		require.ErrorContains(t, err, "Usage: crtmqm", bad)
	}
}

func TestServerAddress(t *testing.T) {
	for mqserver, want := range map[string]string{
		"A/TCP/hq":                "barge://hq:1414",
		"A/tcp/::1(1415), b (7)":  "barge://[::1]:1415,b:7",
		"A/LU62/hq":               "",
		"A/TCP/":                  "",
		"A/TCP/hq(70000)":         "",
		"A/TCP/eve@hq(1414)":      "",
		"A/TCP/hq:1414":           "",
		"barge://hq:1414/TCP/x/y": "",
	} {
		got, err := serverAddress(mqserver, "")
		require.Equal(t, want, got, mqserver)
		require.Equal(t, want == "", err != nil, mqserver)
	}
}

// FuzzServerAddress checks that MQSERVER gives only hosts, and never a user, a path or an option.
func FuzzServerAddress(f *testing.F) {
	f.Add("A/TCP/hq(1414),::1", "ann")
	f.Add("A/TCP/hq", "a@b,c/d?")
	f.Fuzz(func(t *testing.T, mqserver, user string) {
		address, err := serverAddress(mqserver, user)
		if err != nil {
			return
		}
		hosts := strings.TrimPrefix(address, "barge://")
		if user != "" {
			hosts = strings.TrimPrefix(hosts, url.QueryEscape(user)+"@")
		}
		require.False(t, strings.ContainsAny(hosts, "@/?# "), address)
	})
}

// FuzzSetmqaut checks that no argument can add a keyword to the MQSC that it becomes.
func FuzzSetmqaut(f *testing.F) {
	f.Add("-t|q|-n|Q|-p|ann|-all|+put")
	f.Add("-t|q|-n|Q') AUTHADD(ALL|-g|x';|-remove")
	f.Add("-t|qmgr|-p")
	f.Fuzz(func(t *testing.T, line string) {
		_, commands, _ := authorityCommands(strings.Split(line, "|"))
		for _, text := range commands {
			subject := mqsc.Statement{Text: text}.Outline()
			require.Equal(t, "AUTHREC", subject.Noun)
			require.LessOrEqual(t, len(subject.Given), 4, text)
			if added := subject.Given["AUTHADD"]; added != "" {
				require.Contains(t, strings.ToUpper(line), "+"+added)
			}
		}
	})
}
