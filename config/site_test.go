package config

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/secure"
)

func pinOf(digit string) secure.Peer { return secure.Peer("sha256:" + strings.Repeat(digit, 64)) }

var sampleToken = Token{"BRANCH", "HQ", "hq.example.com:1414", string(pinOf("0")), "secret"}

func TestTokenSurvivesMailAndNotDamage(t *testing.T) {
	text := sampleToken.Text()
	for _, given := range []string{text, " \"" + text + "\"\n", text[:70] + "\n  " + text[70:], strings.ToLower(text)} {
		got, err := ParseToken(given)
		require.NoError(t, err)
		require.Equal(t, sampleToken, got)
	}
	for _, given := range []string{"", "barge1-", text[:len(text)-8], text[:20] + "77" + text[22:]} {
		_, err := ParseToken(given)
		require.Error(t, err, given)
	}
}

func TestTokenWorksOnceAndInTime(t *testing.T) {
	c, now := NewCatalog(), time.Unix(1_800_000_000, 0)
	c.Manager = NewManager("HQ")
	invite := func(secret string) {
		require.NoError(t, c.Invite(Token{Site: "BRANCH", Secret: secret}, now.Add(time.Hour), nil))
	}
	redeem := func(secret, key string, after time.Duration) error {
		return c.Redeem("BRANCH.HQ", secret, pinOf(key), now.Add(after))
	}
	invite("first")
	require.ErrorContains(t, redeem("guess", "1", 0), "withdrawn, or replaced")
	require.ErrorContains(t, redeem("first", "1", 2*time.Hour), "expired")
	require.NoError(t, redeem("first", "1", 0))
	require.NoError(t, redeem("first", "1", 9000*time.Hour), "its own site may say it again")
	require.ErrorContains(t, redeem("first", "2", 0), "used already")

	invite("again")
	require.NoError(t, redeem("again", "1", 0))
	require.ErrorContains(t, redeem("again", "2", 0), "used already")

	invite("second")
	require.Equal(t, secure.Peers{pinOf("1")}, c.Channels["HQ.BRANCH"].Peers)
	require.NoError(t, redeem("second", "2", 0))
	require.ErrorContains(t, redeem("first", "1", 0), "revoked")
	require.NoError(t, c.RevokeSite("BRANCH"))
	require.ErrorContains(t, redeem("second", "2", 0), "revoked")
	invite("third")
	require.NoError(t, redeem("third", "2", 0))
	require.Equal(t, []secure.Peers{{pinOf("2")}, {pinOf("1")}}, []secure.Peers{c.Channels["HQ.BRANCH"].Peers, c.Channels["HQ.BRANCH"].Revoked})
}

func TestSettingsThatWouldTrustTooMuchAreRefused(t *testing.T) {
	const receiver = "[[channel]]\nname = 'C'\ntype = 'receiver'\n"
	for text, want := range map[string]string{
		receiver + "peers = ['CN=x']":                          "anyone can claim a subject",
		receiver + "peers = ['" + string(pinOf("0")) + "']":    "a pin does not say whose it is",
		receiver + "ca = 'ca.crt'":                             "peers: is missing",
		receiver + "ca = 'ca.crt'\npeers = ['hq.example.com']": "is neither a pin nor a subject",
		"[[user]]\nname = 'a'\npassword = 'x'":                 "use password_file",
		"[[user]]\nname = 'anonymous'":                         "stands for everyone",
		"[[user]]\nname = 'a'\n[[group]]\nname = 'a'":          "is a user's too",
		"[[grant]]\nwho = 'a'\nprivileges = ['all']":           "queue: is missing",
		"[[grant]]\nwho='a'\nqueue='Q'\nprivileges='display'":  "for the whole manager",
	} {
		_, err := check(t, text)
		require.ErrorContains(t, err, want, text)
	}
}

func FuzzToken(f *testing.F) {
	f.Add(sampleToken.Text())
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := ParseToken(text); err == nil {
			again, err := ParseToken(token.Text())
			require.NoError(t, err)
			require.Equal(t, token, again)
		}
	})
}
