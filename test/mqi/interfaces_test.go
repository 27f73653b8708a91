//go:build system

package mqi

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/harness"
)

// A descriptor is an MQMD.
type descriptor struct {
	StrucID                                                     [4]byte
	Version, Report, MsgType, Expiry, Feedback, Encoding, CCSID int32
	Format                                                      [8]byte
	Priority, Persistence                                       int32
	MsgID, CorrelID                                             [24]byte
	BackoutCount                                                int32
	ReplyToQ, ReplyToQMgr                                       [48]byte
	User                                                        [12]byte
	AccountingToken, Identity                                   [32]byte
	AppType                                                     int32
	AppName                                                     [28]byte
	PutDate, PutTime                                            [8]byte
	OriginData                                                  [4]byte
	GroupID                                                     [24]byte
	Seq, Offset, Flags, OriginalLength                          int32
}

func pad(field []byte, text string) { copy(field, text+strings.Repeat(" ", len(field))) }

func (d descriptor) replyTo() string {
	return strings.TrimSpace(string(d.ReplyToQ[:])) + "@" + strings.TrimSpace(string(d.ReplyToQMgr[:]))
}

// plainDescriptor is that of a persistent datagram of text.
func plainDescriptor() descriptor {
	d := descriptor{Version: 2, MsgType: 8, Expiry: -1, Encoding: 546, CCSID: 1208, Persistence: 1, Seq: 1}
	d.OriginalLength = -1
	pad(d.StrucID[:], "MD")
	pad(d.Format[:], "MQSTR")
	return d
}

func fullDescriptor() descriptor {
	d := descriptor{
		Version: 2, Report: 0x40, MsgType: 1, Expiry: -1, Feedback: 65536, Encoding: 546, CCSID: 1208, Priority: 4,
		Persistence: 1, AppType: 1, Seq: 2, Flags: 8 | 1, OriginalLength: -1,
	}
	copy(d.MsgID[:], "own")
	copy(d.CorrelID[:], "correlation")
	copy(d.AccountingToken[:], "token")
	copy(d.GroupID[:], "group")
	for text, field := range map[string][]byte{
		"MD": d.StrucID[:], "MQSTR": d.Format[:], "BACK": d.ReplyToQ[:], "A": d.ReplyToQMgr[:], "bob": d.User[:],
		"identity": d.Identity[:], "TILL": d.AppName[:], "19991231": d.PutDate[:], "23595999": d.PutTime[:],
		"ORIG": d.OriginData[:],
	} {
		pad(field, text)
	}
	return d
}

// A caller makes one MQI call at a time.
type caller struct {
	t       *testing.T
	program string
	env     []string
}

func newCaller(t *testing.T, env ...string) caller {
	return caller{t, harness.BuildMQI(t, memoryChecked).Compile(t, "call"), env}
}

func (c caller) at(env ...string) caller { return caller{c.t, c.program, env} }

func (c caller) call(args ...string) string {
	return output(c.t, command(c.t, c.program, c.env, append([]string{""}, args...)...))
}

func (c caller) put(queue string, d descriptor, body string) string {
	encoded, err := binary.Append(nil, binary.NativeEndian, d)
	require.NoError(c.t, err)
	cmd := command(c.t, c.program, append(c.env, "DESCRIPTOR=1"), "", "put", queue)
	cmd.Stdin = bytes.NewReader(append(encoded, body...))
	return output(c.t, cmd)
}

func (c caller) get() (d descriptor, body string) {
	printed := c.at(append(c.env, "DESCRIPTOR=1")...).call("get", "Q")
	size, err := binary.Decode([]byte(printed), binary.NativeEndian, &d)
	require.NoError(c.t, err, printed)
	return d, printed[size:]
}

func TestWholeDescriptorCrossesAChannel(t *testing.T) {
	t.Parallel()
	pair := harness.StartPair(t, "", "")
	c := newCaller(t, at(pair.A)...)
	require.Empty(t, c.put("Q@B", fullDescriptor(), "far"))
	pair.B.AwaitDepth("Q", 1)
	d, body := c.at(at(pair.B)...).get()
	require.Equal(t, fullDescriptor(), d)
	require.Equal(t, "far", body)
}

func TestOnlyAnAdministratorMayStateAUser(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("grant", "ann", "Q", "deliver")
	c := newCaller(t, "MQSERVER=APP/TCP/"+harness.ConnectionName(f.WithUser))
	require.Empty(t, c.put("Q", fullDescriptor(), "x"))
	want := fullDescriptor()
	pad(want.User[:], "ann")
	d, _ := c.at(at(f.Manager)...).get()
	require.Equal(t, want, d)
}

func TestDescriptorAndCharsetsAreUnderstoodByOtherInterfaces(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("grant", "ANONYMOUS", "Q", "all")
	c := newCaller(t, at(f.Manager)...)
	conn := f.Dial()
	rest := harness.NewHTTPClient(t, f.Plain).With("ibm-mq-rest-csrf-token", "x")
	path := harness.RESTPath("v3", "Q")
	sent := fullDescriptor()

	for range 5 {
		require.Empty(t, c.put("Q", sent, "café"))
	}
	m, err := conn.Get(t.Context(), "Q", 0)
	require.NoError(t, err)
	require.Equal(t, []string{"café", "MQSTR", "BACK@A"}, []string{string(m.Body), m.Format, m.ReplyTo})
	require.Equal(t, [][]byte{sent.MsgID[:], sent.CorrelID[:]}, [][]byte{m.OwnID, m.CorrelID})
	require.Equal(t, &client.Group{ID: []byte("group"), Seq: 2}, m.Group)
	require.Equal(t, "TILL", m.Identity.AppName)
	require.Equal(t, "café", f.Barge("get", "Q", "--correl-id", "correlation"))
	answer := rest.Do("DELETE", path+"?correlationId=correlation", "")
	answer.RequireThat(200, "café")
	require.Contains(t, answer.Header.Get("Content-Type"), "text/plain")
	amqp := harness.ConnectAMQP(t, f.Plain).Receiver("Q")
	require.Equal(t, "group", amqp.Take().GroupID)
	stomp := harness.ConnectSTOMP(t, f.Plain)
	stomp.Send(harness.Frame("SUBSCRIBE", "", "id:1", "destination:Q"))
	frame := stomp.Expect("MESSAGE")
	require.Equal(t, "café", frame.Body)
	stomp.Send(harness.Frame("UNSUBSCRIBE", "", "id:1", "receipt:1"))
	stomp.Expect("RECEIPT")

	// Each of these is text, which the program gets in UTF-8.
	f.Barge("put", "Q", "café")
	rest.With("Content-Type", "text/plain;charset=ISO-8859-1").Do("POST", path, "caf\xe9").RequireThat(201, "")
	stomp.Send(harness.Frame("SEND", "café", "destination:Q", "receipt:2"))
	stomp.Expect("RECEIPT")
	inEBCDIC := client.Message{Body: []byte("\x83\x81\x86\x51"), CCSID: 37, Expiry: time.Hour}
	id, err := conn.Put(t.Context(), "Q", inEBCDIC)
	require.NoError(t, err)
	var d descriptor
	for range 4 {
		var body string
		d, body = c.get()
		require.Equal(t, "MQSTR   café", string(d.Format[:])+body)
	}
	require.Equal(t, id[:], d.MsgID[:])
	require.InDelta(t, 36000, d.Expiry, 6000)
	_, err = conn.Put(t.Context(), "Q", inEBCDIC)
	require.NoError(t, err)
	require.Equal(t, "café", amqp.Take().Body)

	_, err = conn.Put(t.Context(), "Q", client.Message{Body: []byte("\xff"), Properties: map[string]string{"a": "1"}})
	require.NoError(t, err)
	require.Contains(t, c.call("browse", "Q"), "<usr><a>1</a></usr>")
	d, body := c.at(append(c.env, "BARGE_NO_RFH2=1")...).get()
	require.Equal(t, "        \xff", string(d.Format[:])+body)

	f.Barge("put", "Q", "x", "--attach", "/etc/passwd")
	require.Equal(t, "reason 2317", c.call("get", "Q"))
	require.Equal(t, 1, f.Depth("Q"))
}

// Qpid JMS's ids are twice the length of a MsgId, and those of one producer differ only at the end.
func TestAMQPRequesterSelectsTheReplyOfAServerThatCopiesMsgIDToCorrelID(t *testing.T) {
	t.Parallel()
	f := harness.StartSecuredManager(t)
	f.Barge("queue", "define", "REPLIES")
	f.Barge("grant", "ANONYMOUS", "*", "deliver,fetch")
	server := newCaller(t, at(f.Manager)...)
	requester := harness.ConnectAMQP(t, f.Plain)
	id := func(n int) string { return fmt.Sprint("ID:0c6f1b52-7d3e-4a19-9e58-b2a4c7d90f31:1:1:1-", n) }
	selecting := func(n int) *harness.AMQPLink {
		link, err := requester.AttachReceiver(
			harness.AMQPTerminus{Address: "REPLIES", Selector: "JMSCorrelationID = '" + id(n) + "'"})
		require.NoError(t, err)
		return link
	}
	early := selecting(2)
	requests := requester.Sender("Q")
	for n := range 3 {
		requests.Put(harness.AMQPMessage{ID: id(n), ReplyTo: "REPLIES", Body: fmt.Sprint("request ", n)})
		request, body := server.get()
		reply := plainDescriptor()
		reply.CorrelID = request.MsgID
		require.Empty(t, server.put(request.replyTo(), reply, "reply to "+body))
	}

	for _, n := range []int{2, 1, 0} {
		link := early
		if n != 2 {
			link = selecting(n)
		}
		replies, err := link.Drain(10)
		require.NoError(t, err)
		require.Len(t, replies, 1)
		require.Equal(t, fmt.Sprint("reply to request ", n), replies[0].Body)
		require.Equal(t, id(n), replies[0].CorrelationID)
		require.NoError(t, link.Accept(replies[0]))
	}
	require.Zero(t, f.Depth("REPLIES"))
}

func TestFullDiskRefusesAndLosesNothing(t *testing.T) {
	if !harness.InOwnNamespace(t) {
		return
	}
	m := harness.NewManager(t, harness.OneQueue)
	disk := harness.MountSmallDisk(t, m.Dir.Data(), "32m")
	m.MustStart()
	c := caller{t, harness.BuildMQI(t, "-O0").Compile(t, "call"), at(m)}
	ballast := harness.FillDisk(t, disk, 3<<20)
	body := strings.Repeat("x", 60_000)
	stored := 0
	for ; c.call("put", "Q", body) == ""; stored++ {
		require.Less(t, stored, 1000)
	}
	require.Equal(t, "reason 2056", c.call("put", "Q", body))
	require.Positive(t, stored)
	require.Equal(t, stored, m.Depth("Q"))
	require.Equal(t, body, c.call("get", "Q"))
	require.NoError(t, os.Remove(ballast))
	require.NoError(t, m.Stop())
}
