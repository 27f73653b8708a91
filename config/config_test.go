package config

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/bargemq/barge/ipc/sysv"
)

const sample = `# Café
name = "SHOP"
max_disk = "2GiB"

[[queue]]
name = "IN"
description = "Entrée"
persistent = false
max_depth = 100_000
max_length = 65_536
warn_age = "10m"

[[channel]]
name = "SHOP.HQ"
type = "sender"
partner = "HQ"
address = "hq.example.com"

[[grant]]
who = "till"
queue = "*@HQ"
privileges = ["deliver"]
`

func check(t *testing.T, text string) (*Catalog, error) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("f", []byte(text), 0o600))
	file, err := ReadFile("f", "")
	if err != nil {
		return nil, err
	}
	return file.Check()
}

func TestSample(t *testing.T) {
	c, err := check(t, sample)
	require.NoError(t, err)
	require.Equal(t, Manager{"SHOP", DeadLetterQueue, 2 << 30, "", 16, 0, 0, false, 0}, c.Manager)
	require.Equal(t, Queue{
		Name: "IN", Type: Local, Description: "Entrée", Usage: Normal, MaxDepth: 100_000, MaxLength: 65_536,
		WarnAge: Duration(10 * time.Minute), DeliveryMode: OnRequest, Source: FromFile,
	}, c.Queues["IN"])
	require.Equal(t, Transmission, c.Queues["HQ"].Usage)
	require.Equal(t, Implied, c.Queues[DeadLetterQueue].Source)
	require.Equal(t, []string{"hq.example.com:1414"}, c.Channels["SHOP.HQ"].Address.List())
	require.Equal(t, []Grant{{"till", "*@HQ", []Privilege{Deliver}, false, FromFile}}, c.Grants.Sorted())
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, err := check(t, sample)
	require.NoError(t, err)
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	encode := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(crlf)
		require.NoError(t, err)
		return text
	}
	for name, text := range map[string]string{
		"CRLF":             crlf,
		"CR":               strings.ReplaceAll(sample, "\n", "\r"),
		"BOM":              "\ufeff" + sample,
		"UTF-16":           encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE, no BOM": encode(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)),
		"Windows-1252":     encode(charmap.Windows1252),
		"no final newline": strings.TrimSpace(sample),
		"no-break spaces":  strings.ReplaceAll(sample, " = ", "\u00a0=\u00a0"),
		"tabs":             strings.NewReplacer(" = ", "\t=\t", "\n", "\t\n\t").Replace(sample),
		"case":             strings.NewReplacer("max_depth", "Max-Depth", "sender", "SENDER", "[[queue]]", "[[QUEUE]]", "deliver", "Deliver").Replace(sample),
		"spelling":         strings.NewReplacer("65_536", `"64 KiB"`, `["deliver"]`, `"deliver"`, "100_000", `"100000"`).Replace(sample),
	} {
		got, err := check(t, text)
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestMistakes(t *testing.T) {
	const queue, sender = "[[queue]]\nname = 'Q'\n", "[[channel]]\nname = 'C'\ntype = 'sender'\npartner = 'P'\n"
	const kernel = queue + "type = 'kernel'\n"
	for text, want := range map[string]string{
		"namw = 'X'":               `f:1:1: unknown key "namw": did you mean "name"?`,
		"\n[[queues]]\nname = 'Q'": `f:2:1: unknown section "queues": did you mean "queue"?`,
		"\n[queue]\nname = 'Q'":    "f:2:1: each queue must start with [[queue]]",
		"name = 'X'\nname = 'Y'":   "f:2:12: this is not valid TOML",
		"name = ''":                "f:1:1: name: is empty",
		"name = X":                 "f:1:8: this is not valid TOML",
		"max_disk = '1,5GB'":       `f:1:1: max_disk: "1,5GB" is not a size`,
		"max_disk = 1000":          "f:1:1: max_disk: must be at least 64MiB",
		queue + "colour = 1\n[[queue]]\ncolour = 2": `f:3:1: unknown key "colour": use one of name, type,`,
		queue + queue:                                         `f:4:1: queue "Q" is defined at line 1 already`,
		queue + "max_depth = 1\nMAX_DEPTH = 2":                "max_depth is set twice",
		queue + "max_depth = 1.5":                             "f:3:1: max_depth: use text, a whole number",
		queue + "max_bytes = 1.5":                             `in quotes, such as "1.5MiB"`,
		queue + "max_depth = [1, 2]":                          "f:3:1: max_depth: takes one value",
		queue + "max_length = '101MiB'":                       `f:3:1: queue "Q": max_length: must be at most 100MiB`,
		queue + "warn_age = 10":                               `f:3:1: warn_age: "10" is not a length of time`,
		queue + "remote_queue = 'R'":                          `f:3:1: queue "Q": remote_queue: is only for a queue with type = "remote"`,
		queue + "type = 'remote'":                             `f:1:1: queue "Q": remote_manager: a name is missing`,
		"[[queue]]\nname = '" + tooLong + "'":                 "has 49 characters: use at most 48",
		queue + "key = 1":                                     `f:3:1: queue "Q": key: is only for a queue with type = "kernel"`,
		kernel + "mode = 0o660":                               `f:4:1: mode: write it in quotes`,
		kernel + "mode = '0999'":                              `f:4:1: mode: "0999" is not a mode in octal`,
		kernel + "key = 0x1_0000_0000":                        `f:4:1: key: "4294967296" is not a 32-bit key`,
		kernel + "ftok_path = '/x'":                           "ftok_id: is missing",
		kernel + "forward = 'Q'":                              `f:4:1: queue "Q": forward: names this queue itself`,
		queue + "type = 'alias'\ntarget = 'Q'":                `f:4:1: queue "Q": target: is itself an alias`,
		queue + "type = 'alias'\ntarget = 'R'\nmax_depth = 1": `f:5:1: queue "Q": max_depth: is only for a queue with type = "local" or "kernel"`,
		queue + "backout_queue = 'R'":                         `f:3:1: queue "Q": backout_queue: queue R is not defined`,
		queue + "backout_threshold = 1\nbackout_queue = 'Q'":  "backout_queue: must name another queue",
		kernel + "forward = 'A'\n[[queue]]\nname='A'\ntype='alias'\ntarget='Q'":                                       "forward: names this queue itself",
		queue + "backout_threshold=1\nbackout_queue='R'\n[[queue]]\nname='R'\nbackout_threshold=1\nbackout_queue='Q'": "does not send its own backouts here",
		kernel + "key = 0": "f:4:1: key: 0 is IPC_PRIVATE",
		kernel + "forward = 'R'\n[[queue]]\nname='R'\ntype='kernel'\nforward='S@M'": "queue R would forward these messages again",
		kernel + "forward = 'R'":                                          `f:4:1: queue "Q": forward: queue R is not defined`,
		kernel + "forward_types = [1]":                                    "forward: is missing",
		kernel + "forward = 'R@M'\nforward_types = [0]":                   `f:5:1: queue "Q": forward_types: must each be 1 or more`,
		kernel + "key = 7\n[[queue]]\nname='R'\ntype='kernel'\nkey='0x7'": `f:8:1: queue "R": key: queue Q is the same System V queue`,
		sender:                            `f:1:1: channel "C": address: is missing`,
		sender + "address = 'host(1414)'": `f:5:1: channel "C": address: "host(1414)" is not of the form HOST:PORT`,
		sender + "allow = ['10.1']":       `f:5:1: channel "C": allow: "10.1" is not an IP address`,
		sender + "address = 'h'\n[[queue]]\nname='P'": `f:4:1: channel "C": partner: queue P must be a local queue with usage = "transmission"`,
		"[[listener]]\nname = 'L'\naddress = ':1414'": `f:3:1: listener "L": address: ":1414" is not of the form HOST:PORT`,
		"[[listener]]\nname = 'L'\naddress = 1414":    `f:3:1: listener "L": address: "1414" is not of the form HOST:PORT`,
		"[[grant]]\nwho = 'a'\nqueue = 'A*B'":         `f:3:1: grant "a on A*B": queue: "A*B" is not an address`,

		"[[listener]]\nname = 'A'\n[[listener]]\nname = 'B'":                              `f:3:1: listener "B": address: listener A has 127.0.0.1:1414 already`,
		sender + "address = 'h'\n" + strings.Replace(sender, "C", "D", 1) + "address='h'": "channel C serves transmission queue P already",
	} {
		_, err := check(t, text)
		require.ErrorContains(t, err, want, text)
	}
}

var tooLong = strings.Repeat("N", MaxName+1)

func TestGrantsForOneUserAndQueueAddUp(t *testing.T) {
	c, err := check(t, "[[grant]]\nwho='a'\nqueue='Q'\nprivileges=['fetch']\n[[grant]]\nwho='a'\nqueue='Q'\nprivileges=['browse']")
	require.NoError(t, err)
	require.Equal(t, []Grant{{"a", "Q", []Privilege{Fetch, Browse}, false, FromFile}}, c.Grants.Sorted())
}

func TestKernelQueue(t *testing.T) {
	c, err := check(t, `queue = [
		{name = "A", type = "kernel", key = -2, mode = "660"},
		{name = "B", persistent = true, type = "kernel", ftok_path = "/etc/passwd", ftok_id = "A", create = false},
		{name = "C", type = "kernel", id = 0},
		{name = "D", type = "kernel"},
	]`)
	require.NoError(t, err)
	a, b := c.Queues["A"], c.Queues["B"]
	require.Equal(t, []bool{false, true}, []bool{a.Persistent, b.Persistent})
	require.Equal(t, []bool{true, false, false}, []bool{a.Creates(), b.Creates(), c.Queues["C"].Creates()})
	require.Equal(t, Mode("0660"), a.Mode)
	require.Equal(t, Locator{Key: 0xfffffffe, ID: -1}, a.Locator("QM"))
	require.Equal(t, Locator{FtokPath: "/etc/passwd", FtokID: 65, ID: -1}, b.Locator("QM"))
	require.Equal(t, Locator{}, c.Queues["C"].Locator("QM"))
	require.Equal(t, Locator{Key: 0x3145643f, ID: -1}, c.Queues["D"].Locator("QM"), "programs are compiled with derived keys")
}

func TestWhichGetsCouldTakeAForwardedMessage(t *testing.T) {
	for _, q := range []Queue{
		{}, {Forward: "X"}, {Forward: "X", ForwardTypes: []int64{5, 3}}, {Forward: "X", ForwardExcept: 1}, {Forward: "X", ForwardExcept: 2},
	} {
		for selection := int64(-7); selection <= 7; selection++ {
			want := false
			for mtype := int64(1); mtype <= 9; mtype++ {
				forwarded := slices.ContainsFunc(q.Forwarded(), func(s sysv.Selector) bool { return s.Matches(mtype) })
				require.Equal(t, forwarded, q.Forwards(mtype))
				want = want || forwarded && sysv.Selector{Type: selection}.Matches(mtype)
			}
			require.Equal(t, want, q.ForwardsAnyOf(selection), "%+v %d", q, selection)
		}
	}
}

func TestNetworks(t *testing.T) {
	networks := Networks{"10.1.0.0/16", "192.0.2.7", "::1"}
	for ip, want := range map[string]bool{"10.1.9.9": true, "10.2.0.1": false, "::ffff:192.0.2.7": true, "192.0.2.8": false, "::1": true} {
		require.Equal(t, want, networks.Contains(&net.TCPAddr{IP: net.ParseIP(ip)}), ip)
	}
}

func TestManualListsEveryKey(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join("..", "docs", "configuration.md"))
	require.NoError(t, err)
	for heading, keys := range map[string][]Key{
		"The manager": Keys[Manager](), "`[[queue]]`": Keys[Queue](), "`[[channel]]`": Keys[Channel](),
		"`[[listener]]`": Keys[Listener](), "`[[grant]]`": Keys[Grant](), "`[[user]]`": Keys[User](), "`[[group]]`": Keys[Group](),
		"`[[subscription]]`": Keys[Subscription](), "`[[process]]`": Keys[Process](),
	} {
		_, section, _ := strings.Cut(string(manual), "\n## "+heading)
		section, _, _ = strings.Cut(section, "\n## ")
		if strings.Contains(heading, "channel") || strings.Contains(heading, "listener") {
			_, shared, _ := strings.Cut(string(manual), "\n## Certificates")
			shared, _, _ = strings.Cut(shared, "\n## ")
			section += shared
		}
		for _, key := range keys {
			require.Contains(t, section, "| `"+key.Name+"` |", heading)
		}
	}
}

func FuzzTOML(f *testing.F) {
	f.Add(sample)
	f.Add("queue = [{name = 'A'}, {name = 'B', type.x = 1}]\n[[grant.x]]")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse([]Text{{"f", TOML, text}})
		if err == nil {
			_, err = file.Check()
		}
		if err != nil {
			require.ErrorAs(t, err, new(Problems))
		}
	})
}

func TestOrderIsReadInAnyCase(t *testing.T) {
	c, err := check(t, "[[channel]]\nname = 'C'\ntype = 'sender'\npartner = 'HQ'\naddress = 'localhost:1414'\norder = 'Queue'")
	require.NoError(t, err)
	require.Equal(t, QueueOrder, c.Channels["C"].Order)
}
