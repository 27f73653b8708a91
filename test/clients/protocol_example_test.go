package clients

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/codec"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

func TestProtocolPagesExampleAndCommandsWork(t *testing.T) {
	t.Parallel()
	m := harness.StartManager(t, "name = 'QM1'\n"+harness.OneQueue)
	conn, err := m.Dir.Dial(t.Context(), home.ClientSocket)
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	require.NoError(t, conn.SetDeadline(time.Now().Add(site.Patience)))
	reader := wire.NewReader(conn)

	send(t, conn, fromHex(t, inProtocolPage(t, `^> ([0-9a-f ]+)$`)[0][0]))
	for _, step := range inProtocolPage(t, `^([<>]) ([A-Z].*)\n((?:  .*\n)+)`) {
		direction, caption, data := step[0], step[1], fromHex(t, step[2])
		require.EqualValues(t, len(data)-4, binary.BigEndian.Uint32(data), caption)
		shown, err := wire.Decode(data)
		require.NoError(t, err)
		require.Equal(t, caption, describeFrame(t, shown))
		if direction == ">" {
			send(t, conn, data)
			continue
		}
		require.Equal(t, data, wire.Append(nil, shown), caption)
		answer, err := reader.Next()
		require.NoError(t, err)
		require.Equal(t, caption, describeFrame(t, answer))
	}
	require.Empty(t, m.Bodies("Q"))

	for _, row := range inProtocolPage(t, "^\\| `(\\{.*\\})` \\|") {
		send(t, conn, wire.Append(nil, &wire.Command{Request: 4, JSON: []byte(row[0])}))
		requireItems(t, reader, row[0])
	}
}

func requireItems(t *testing.T, reader *wire.Reader, command string) {
	for items := 0; ; items++ {
		f, err := reader.Next()
		require.NoError(t, err)
		item, isItem := f.(*wire.Item)
		if !isItem {
			require.Equal(t, &wire.Done{Request: 4}, f, command)
			require.Positive(t, items, command)
			return
		}
		require.True(t, json.Valid(item.JSON))
	}
}

func send(t *testing.T, conn net.Conn, data []byte) {
	_, err := conn.Write(data)
	require.NoError(t, err)
}

func fromHex(t *testing.T, digits string) []byte {
	data, err := hex.DecodeString(strings.Join(strings.Fields(digits), ""))
	require.NoError(t, err)
	return data
}

// describeFrame writes a frame as the page's captions do.
func describeFrame(t *testing.T, f wire.Frame) string {
	v := reflect.ValueOf(f).Elem()
	return v.Type().Name() + " " + describeFields(t, v)
}

func describeFields(t *testing.T, v reflect.Value) string {
	var words []string
	for field, value := range v.Fields() {
		if !field.IsExported() || value.IsZero() {
			continue
		}
		if field.Name == "Message" && value.Kind() == reflect.Slice {
			var m wire.Message
			require.NoError(t, new(codec.Codec).Decode(value.Bytes(), &m))
			value = reflect.ValueOf(m)
		}
		switch {
		case slices.Contains([]string{"Ticket", "ID", "PutTime", "User"}, field.Name):
			words = append(words, field.Name+"=*")
		case value.Kind() == reflect.Struct:
			words = append(words, field.Name+"={"+describeFields(t, value)+"}")
		case value.Kind() == reflect.String || value.Kind() == reflect.Slice:
			words = append(words, fmt.Sprintf("%s=%q", field.Name, value))
		default:
			words = append(words, fmt.Sprintf("%s=%v", field.Name, value))
		}
	}
	return strings.Join(words, " ")
}
