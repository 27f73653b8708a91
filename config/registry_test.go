package config

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
)

const sampleRegistry = `/* Café */
USER buyer buyer01;
USER till01 till01;
GROUP clerks buyer till01;
QUEUE orders COLLECTION(shop) MSGPSIST(yes) MSGDLVMODE(notice) MAXDEPTH(5000) MAXMSGL(0)
  PRIVILEGES(clerks=D+B buyer=FETCH,GETPROP ANONYMOUS=GP) REPLACE(no);
QUEUE plain;
ADMIN PRIVILEGES(buyer=UNLIMITED clerks=D) REPLACE(yes);
`

func TestRegistrySample(t *testing.T) {
	c, err := check(t, sampleRegistry)
	require.NoError(t, err)
	require.Equal(t, Queue{
		Name: "shop:orders", Type: Local, Usage: Normal, Persistent: true, MaxDepth: 5000, DeliveryMode: Notice, Source: FromFile,
	}, c.Queues["shop:orders"])
	require.Equal(t, Queue{
		Name: "plain", Type: Local, Usage: Normal, MaxDepth: NoLimit, MaxLength: MaxLength, DeliveryMode: OnRequest, MemoryOnly: true, PurgeOnClose: true, Source: FromFile,
	}, c.Queues["plain"])
	require.Equal(t, []User{{Name: "buyer01", Source: FromFile}, {Name: "till01", Source: FromFile}}, c.Users.Sorted())
	require.Equal(t, []Group{{"clerks", []string{"buyer01", "till01"}, FromFile}}, c.Groups.Sorted())
	require.Equal(t, []Grant{
		{Anonymous, "shop:orders", []Privilege{GetProp}, false, FromFile},
		{"buyer01", "shop:orders", []Privilege{Fetch, GetProp}, false, FromFile},
		{"buyer01", "", []Privilege{Unlimited}, false, FromFile},
		{"clerks", "shop:orders", []Privilege{Deliver, Browse}, false, FromFile},
		{"clerks", "", []Privilege{Display}, false, FromFile},
	}, c.Grants.Sorted())
}

func TestEveryAbbreviation(t *testing.T) {
	for _, privileges := range []string{"ALL", "d+f+b+gp+sp+gs+ss", "DELIVER,FETCH,BROWSE,GETPROP,SETPROP,GETSEC,SETSEC", "D+F,user=B user=ALL"} {
		c, err := check(t, "USER user u; GROUP g user; QUEUE queue C(c) PRIVILEGES(user="+privileges+"); ADMIN PRIVILEGES(user=U,g=DISPLAY);")
		require.NoError(t, err, privileges)
		require.Equal(t, []Grant{
			{"g", "", []Privilege{Display}, false, FromFile}, {"u", "c:queue", QueuePrivileges, false, FromFile}, {"u", "", []Privilege{Unlimited}, false, FromFile},
		}, c.Grants.Sorted(), privileges)
	}
}

func TestRegistriesAsPeopleSaveThem(t *testing.T) {
	want, err := check(t, sampleRegistry)
	require.NoError(t, err)
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sampleRegistry) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(replace("\n", "\r\n"))
	require.NoError(t, err)
	windows, err := charmap.Windows1252.NewEncoder().String(sampleRegistry)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"CRLF": replace("\n", "\r\n"), "BOM": "\ufeff" + sampleRegistry, "UTF-16": utf16, "Windows-1252": windows,
		"tabs": replace(" ", "\t"), "no-break spaces": replace(" ", "\u00a0"), "one line": replace("\n", ""), "a word a line": replace(" ", "\n"),
		"no final newline": strings.TrimSpace(sampleRegistry),
		"case":             replace("USER", "user", "QUEUE", "Queue", "MAXDEPTH", "MaxDepth", "yes", "YES", "ANONYMOUS", "anonymous", "D+B", "d+b", "UNLIMITED", "unlimited"),
		"blanks":           replace("=", " = ", "+", " + ", ",", " , ", "(", " ( ", ")", " ) ", ";", " ;"),
		"comments":         replace("(", "/* ; é */(/**/", "=", "/* ) */=", "orders", "orders/* QUEUE x; */"),
	} {
		got, err := check(t, text)
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestEveryMistakeInARegistryIsReportedAtOnce(t *testing.T) {
	_, err := check(t, `USER ann ann01
GROUP staff ann bob;
USER é an-overlong-login-name;
QUEUE q MAXDEPTH(many) PRIVILEGES(anne=D+Z) MAXDPETH(1) MSGPSIST(yes
QUEUE `+strings.Repeat("n", 33)+` REPLACE(no) REPLACE(maybe) MAXMSGL 5;
QUEU x;
ADMIN PRIVILEGES(ann FETCH); GROUP ann;
QUEUE a*b;
/* never closed`)
	want := []string{
		`f:1:10: a ; is missing after "ann01"`,
		`f:2:17: "bob" is not a defined user`,
		`f:3:8: "an-overlong-login-name" is too long for a login id`,
		`f:4:18: "many" is not a value for MAXDEPTH`,
		`f:4:35: "anne" is not a defined user or group: did you mean "ann"?`,
		`f:4:42: unknown privilege "Z"`,
		`f:4:45: unknown option "MAXDPETH": did you mean "MAXDEPTH"?`,
		`f:4:66: a ) is missing after "yes"`,
		`f:4:66: a ; is missing after "yes"`,
		`f:5:7: "nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn" is too long for a queue's name`,
		`f:5:53: "REPLACE" is given twice`,
		`f:5:61: unknown value of REPLACE "maybe"`,
		`f:5:68: a ( is missing after "MAXMSGL"`,
		`f:6:1: unknown directive "QUEU": did you mean "QUEUE"?`,
		`f:7:18: an = is missing after "ann"`,
		`f:7:36: "ann" is defined already`,
		`f:8:7: the name "a*b" has '*'`,
		`f:9:1: the comment "/* never closed" is never closed`,
	}
	require.Error(t, err)
	got := strings.Split(err.Error(), "\n")
	require.Len(t, got, len(want), err)
	for i := range want {
		require.Contains(t, got[i], want[i])
	}
}

func carryOut(t *testing.T, c *Catalog, format Format, text string, agreed ...string) Outcome {
	t.Helper()
	file, err := Parse([]Text{{"f", format, text}})
	require.NoError(t, err, text)
	return file.CarryOut(c, agreed)
}

func TestReplace(t *testing.T) {
	const people = "USER a a; USER b b;"
	for _, row := range []struct {
		option    string
		agreed    []string
		replaced  bool
		questions int
	}{
		{"", nil, false, 0}, {"REPLACE(no)", []string{"queue q"}, false, 0}, {"REPLACE(yes)", nil, true, 0},
		{"REPLACE(prompt)", nil, false, 2}, {"REPLACE(prompt)", []string{"queue q", "administrator a"}, true, 0},
	} {
		c := NewCatalog()
		require.Zero(t, carryOut(t, c, Registry, people+"QUEUE q MAXDEPTH(1) PRIVILEGES(a=D) "+row.option+"; ADMIN PRIVILEGES(a=U b=U);"))
		o := carryOut(t, c, Registry, people+"QUEUE q MAXDEPTH(2) PRIVILEGES(b=F) "+row.option+"; ADMIN PRIVILEGES(a=D) "+row.option+";", row.agreed...)
		require.Len(t, o.Questions, row.questions)
		want := []string{"a on q: deliver", "a on the manager: unlimited", "b on the manager: unlimited"}
		if row.replaced {
			want = []string{"a on the manager: display", "b on q: fetch", "b on the manager: unlimited"}
		}
		var got []string
		for _, g := range c.Grants.Sorted() {
			got = append(got, g.key()+": "+JoinPrivileges(g.Privileges))
		}
		require.Equal(t, want, got, row)
		require.Equal(t, []bool{row.replaced, row.replaced, !row.replaced}, []bool{c.Queues["q"].MaxDepth == 2, len(o.Purges) == 1, len(o.Warnings) == 2}, row)
	}
}

const everyKind = sample + `
[[listener]]
name = "L"
ca = 'C:\odd "path"'
allow = ["10.0.0.0/8"]
[[queue]]
name = "K"
type = "kernel"
key = -2
mode = "0660"
create = false
persistent = true
forward = "IN"
forward_types = [1, 2]
[[queue]]
name = "F"
type = "kernel"
ftok_path = "/etc/passwd"
ftok_id = "A"
[[queue]]
name = "P"
type = "kernel"
id = 0
[[queue]]
name = "M"
type = "model"
permanent = true
max_depth = 0
[[user]]
name = "Zoë"
certificates = ["CN=z*,O=Shop"]
[[group]]
name = "g"
members = ["Zoë", "till"]
[[grant]]
who = "g"
privileges = ["display"]
`

func TestDumpReadsBackToTheSameCatalog(t *testing.T) {
	for format, text := range map[Format]string{TOML: everyKind, Registry: sampleRegistry} {
		want, err := check(t, text)
		require.NoError(t, err)
		for _, as := range []Format{format, TOML} {
			dump, omissions := want.Dump(as)
			require.Empty(t, omissions)
			got, err := check(t, dump)
			require.NoError(t, err, dump)
			require.Equal(t, want, got, dump)
		}
	}
}

func TestRegistryDumpSaysWhatItCannotExpress(t *testing.T) {
	c, err := check(t, everyKind)
	require.NoError(t, err)
	c.Users["Zoë"] = User{Name: "Zoë", PasswordHash: "the-hash"}
	dump, omissions := c.Dump(Registry)
	for _, want := range []string{"listener L", "channel SHOP.HQ", "queue K", "the warn_age of queue IN", "the grant to till on *@HQ", "the password of user Zoë", "the manager's max_disk"} {
		require.Contains(t, strings.Join(omissions, "\n"), want)
	}
	require.NotContains(t, dump, "the-hash")
	_, err = check(t, dump)
	require.NoError(t, err, dump)
}

func TestIncludes(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("etc", 0o700))
	for name, text := range map[string]string{
		"barge.toml": "include = ['a.registry', 'b']\n[[queue]]\nname = 'q'", "a.registry": "QUEUE q MAXDEPTH(7) REPLACE(yes);", "b": "[[queue]]\nname = 'r'",
		"bad.toml": "\n include = ['barge.toml', 'absent', 'c.registry']", "c.registry": "\nQUEUE q",
	} {
		require.NoError(t, os.WriteFile("etc/"+name, []byte(text), 0o600))
	}
	file, err := ReadFile("etc/barge.toml", "")
	require.NoError(t, err)
	require.Equal(t, []int64{7, NoLimit}, []int64{file.Catalog.Queues["q"].MaxDepth, file.Catalog.Queues["r"].MaxDepth})
	require.Contains(t, file.Ignored()[0], "etc/a.registry:1:1: REPLACE(yes) is ignored")

	_, err = ReadFile("etc/bad.toml", "")
	require.Regexp(t, `^etc/bad.toml:2:2: include: open etc/absent: .*\netc/barge.toml:1:1: include: an included file .*\netc/c.registry:2:7: a ; is missing`, err)
}

func FuzzRegistry(f *testing.F) {
	f.Add(sampleRegistry)
	f.Add("QUEUE ( PRIVILEGES(=,+ ADMIN C( /*")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse([]Text{{"f", Registry, text}})
		if err != nil {
			require.ErrorAs(t, err, new(Problems))
			return
		}
		c := NewCatalog()
		file.CarryOut(c, nil)
		dump, _ := c.Dump(Registry)
		carryOut(t, NewCatalog(), Registry, dump)
	})
}

func TestLaterDirectiveOfADeclaredFileReplacesTheGrantsOfAnEarlier(t *testing.T) {
	c, err := check(t, "USER a a; ADMIN PRIVILEGES(a=U); ADMIN PRIVILEGES(a=D) REPLACE(yes); QUEUE q PRIVILEGES(a=ALL); QUEUE q;")
	require.NoError(t, err)
	require.Equal(t, []Grant{{"a", "", []Privilege{Display}, false, FromFile}}, c.Grants.Sorted())
}
