package consume

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/messagejson"
	"github.com/bargemq/barge/ipc/wire"
)

// maxVariable is within the kernel's limit on one variable.
const maxVariable = 120 << 10

// environment returns ours, with BARGE_* variables that describe m. A value with a NUL is only in BARGE_MESSAGE.
func (g *getter) environment(m *client.Message, saved []string) ([]string, error) {
	shown := withoutBody(*m)
	whole, err := json.Marshal(shown)
	if len(whole) > maxVariable {
		brief := *m
		brief.Properties = nil
		brief.Attachments = nil
		whole, err = json.Marshal(withoutBody(brief))
	}
	if err != nil {
		return nil, err
	}
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "BARGE_PROPERTY_") })
	set := func(name, value string) {
		if strings.ContainsRune(value, 0) {
			value = ""
		}
		env = append(env, "BARGE_"+name+"="+value)
	}
	dir, _ := g.mgr.Dir() // a manager across the network has none
	set("DIR", string(dir))
	set("SERVER", g.mgr.Server())
	set("MESSAGE", string(whole))
	set("QUEUE", g.Queue)
	set("ID", shown.ID)
	set("TYPE", strconv.FormatInt(m.Type, 10))
	set("PRIORITY", strconv.Itoa(m.Priority))
	set("PERSISTENT", strconv.FormatBool(shown.Persistent))
	set("CORREL_ID", string(wire.Unpadded(m.CorrelID)))
	set("CORREL_ID_HEX", hex.EncodeToString(m.CorrelID))
	set("REPLY_TO", m.ReplyTo)
	set("USER", m.User)
	set("ORIGIN", m.Origin)
	set("BACKOUTS", strconv.Itoa(m.Backouts))
	set("REDELIVERED", strconv.FormatBool(m.Redelivered))
	describe(m, set)
	var names []string
	for _, a := range m.Attachments {
		names = append(names, a.Name)
	}
	if saved != nil {
		names = saved
	}
	set("ATTACHMENTS", strings.Join(names, "\n"))
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		set("PROPERTY_"+cmp.Or(strings.Map(variableRune, name), "_"), m.Properties[name])
	}
	return env, nil
}

func withoutBody(m client.Message) messagejson.Message {
	length := len(m.Body)
	m.Body = nil
	shown := messagejson.Of(&m)
	shown.Body = nil
	shown.BodyBase64 = nil
	shown.Length = length
	return shown
}

// describe sets a variable for each field of m's header. One that m lacks is empty.
func describe(m *client.Message, set func(name, value string)) {
	group := cmp.Or(m.Group, &client.Group{})
	set("TOPIC", m.Topic)
	set("CONTENT_TYPE", m.ContentType)
	set("FORMAT", m.Format)
	set("CCSID", emptyIfZero(m.CCSID))
	set("ENCODING", emptyIfZero(m.Encoding))
	set("KIND", emptyIfZero(m.Kind))
	set("FEEDBACK", emptyIfZero(m.Feedback))
	set("OWN_ID", string(m.OwnID))
	set("OWN_ID_HEX", hex.EncodeToString(m.OwnID))
	set("GROUP", string(group.ID))
	set("GROUP_HEX", hex.EncodeToString(group.ID))
	set("GROUP_SEQ", emptyIfZero(group.Seq))
	set("GROUP_LAST", strconv.FormatBool(group.Last))
}

func emptyIfZero[N ~uint32](n N) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprint(n)
}

// variableRune replaces what a shell does not allow in a variable's name.
func variableRune(r rune) rune {
	if 'A' <= r && r <= 'Z' || 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}
