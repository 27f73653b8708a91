package mqrest

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/wire"
)

func TestPropertiesAreReadAsCallersWriteThem(t *testing.T) {
	var m client.Message
	err := parseProperties([]string{
		`ok;true;boolean,n;-7;long,note;"a\",b;c";string`,
		` rate ; 1.5e3 ; Double , `,
		"",
		`path;"C:\temp\\";string,word;two words,none;"";string`,
	}, &m)
	require.NoError(t, err)
	require.Equal(t, map[string]string{
		"ok": "true", "n": "-7", "note": `a",b;c`, "rate": "1500",
		"path": `C:\temp\`, "word": "two words", "none": "",
	}, m.Properties)
	require.Equal(t, `n;-7;long,none;"";string,note;"a\",b;c";string,ok;true;boolean,path;"C:\\temp\\";string,`+
		`rate;1500;double,word;"two words";string`, formatProperties(&m))
	for header, want := range map[string]string{
		"a": "cannot be read", `a;"b;string`: "cannot be read", "a;1;long;x": "cannot be read",
		";1;long": "cannot be read", "a;1,a;2": "is repeated",
		"a;128;byte": "not of type", "a;1e99;float": "not of type", "a;yes;boolean": "not of type",
		"a;1;date": "not of type", "a;;long": "not of type",
	} {
		err := parseProperties([]string{header}, new(client.Message))
		require.ErrorContains(t, err, want, header)
	}
}

// sendAndRead passes m through the headers of an answer, and reads those as a put's.
func sendAndRead(t *testing.T, d dialect, m client.Message) client.Message {
	h := http.Header{}
	for name, values := range d.descriptor(&m) {
		isControl := func(r rune) bool { return r < ' ' || r == 0x7f }
		require.False(t, strings.ContainsFunc(values[0], isControl), "%s: %q", name, values[0])
		h.Set(name, strings.Trim(values[0], " "))
	}
	got, err := d.parseDescriptor(h)
	require.NoError(t, err)
	return got
}

func FuzzHeadersThatAreReadMeanTheSameWhenSent(f *testing.F) {
	f.Add("ID:"+strings.Repeat("a1", 24), "60000", "persistent", "9", `a;"x\",y";string,b;7;long`)
	f.Add("order 7", "unlimited", "nonPersistent", "asDestination", `"a b";"\u000d\\";string`)
	f.Add("ID:", "-1", "maybe", "10", `a;"`)
	f.Fuzz(func(t *testing.T, correlID, expiry, persistence, priority, properties string) {
		h := http.Header{}
		for name, value := range map[string]string{
			correlIDHeader: correlID, expiryHeader: expiry, persistenceHeader: persistence,
			priorityHeader: priority, propertiesHeader: properties,
		} {
			h.Set(name, value)
		}
		m, err := v3.parseDescriptor(h)
		if err != nil {
			require.Equal(t, wire.BadOption, wire.ReasonOf(err))
			return
		}
		got := sendAndRead(t, v3, m)
		require.Equal(t, []any{m.Expiry, m.Priority, m.Properties}, []any{got.Expiry, got.Priority, got.Properties})
		require.Equal(t, formatProperties(&m), formatProperties(&got))
	})
}

func FuzzAnyTextCrossesAHeaderUnchanged(f *testing.F) {
	f.Add("a\r\nSet-Cookie: b", "a b;,", "\"\\\x00\r\n\xff€")
	f.Add("ID:00", "", `\u000a`)
	f.Add(" x", "\xff", "\\\n")
	f.Fuzz(func(t *testing.T, correlID, name, value string) {
		if correlID == string(make([]byte, len(client.ID{}))) {
			t.Skip("that stands for none")
		}
		properties := map[string]string{name: value, name + "2": name}
		m := client.Message{CorrelID: []byte(correlID), ReplyTo: value, Properties: properties}
		require.Equal(t, correlID, string(sendAndRead(t, v3, m).CorrelID))
		padded := correlID
		if strings.Trim(correlID, "\x00") != "" {
			padded += strings.Repeat("\x00", max(len(client.ID{})-len(correlID), 0))
		}
		require.Equal(t, padded, string(sendAndRead(t, v2, m).CorrelID))
		require.Equal(t, m.Properties, sendAndRead(t, v3, m).Properties)
	})
}
