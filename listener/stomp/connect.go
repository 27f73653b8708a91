package stomp

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/gateway"
)

const (
	shortestBeat = 100 * time.Millisecond
	longestBeat  = 24 * time.Hour
)

// Greet implements gateway.Translator.
func (c *connection) Greet() error {
	f, err := c.readConnect()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return malformed("no whole CONNECT came within %s: end it with a blank line and a NUL", wire.GreetingTimeout)
	}
	if err != nil {
		return err
	}
	agreed, err := versionOf(f)
	if err != nil {
		return err
	}
	var beats time.Duration
	login := f.get("login")
	passcode := f.get("passcode")
	c.clientID = strings.Clone(f.get("client-id"))
	if agreed == v10 { // which the parser could not know
		c.clientID = unpad(c.clientID)
		login = unpad(login)
		passcode = unpad(passcode)
	} else {
		c.hears, beats, err = heartbeatsOf(f)
		if err != nil {
			return err
		}
	}
	if len(login)+len(passcode) > gateway.MaxCredentials {
		return malformed("login and passcode are over %d bytes, so they are nobody's", gateway.MaxCredentials)
	}
	manager, err := c.session.Connect(login, passcode)
	if err != nil {
		return err
	}
	c.session.SendHeartbeats(beats)
	c.id = rand.Text()[:12]

	h := &c.head // which has no escapes yet, as CONNECTED must not
	h.begin("CONNECTED")
	h.add("version", agreed.String())
	h.add("heart-beat", fmt.Sprintf("%d,%d", beats.Milliseconds(), c.hears.Milliseconds()))
	h.add("server", "Barge")
	h.add("session", c.id)
	h.add("barge-manager", manager)
	c.writeFrame(nil, true)
	c.Flush()

	h.version = agreed
	c.parser.version = agreed
	c.greetingDue = time.Time{}
	return nil
}

func (c *connection) readConnect() (*frame, error) {
	c.greetingDue = time.Now().Add(wire.GreetingTimeout)
	f, err := c.parser.next()
	if err != nil {
		return nil, err
	}
	if f.command != "CONNECT" && f.command != "STOMP" {
		return nil, malformed("the first frame is %.32q: send CONNECT", f.command)
	}
	return f, c.parser.noBody()
}

var errNoVersion = malformed("accept-version has none that Barge speaks: use 1.0, 1.1 or 1.2")

func versionOf(f *frame) (version, error) {
	accepted := strings.Split(strings.ReplaceAll(cmp.Or(f.get("accept-version"), "1.0"), " ", ""), ",")
	for v := v12; v >= v10; v-- {
		if slices.Contains(accepted, v.String()) {
			return v, nil
		}
	}
	return 0, errNoVersion
}

// heartbeatsOf grants the intervals that a client asks for, from it and to it.
func heartbeatsOf(f *frame) (from, to time.Duration, err error) {
	sends, wants, _ := strings.Cut(cmp.Or(f.get("heart-beat"), "0,0"), ",")
	from, fromOK := heartbeatInterval(sends)
	to, toOK := heartbeatInterval(wants)
	if !fromOK || !toOK {
		return 0, 0, malformed("heart-beat %.32q is not valid: give two counts of milliseconds, such as 10000,10000",
			f.get("heart-beat"))
	}
	return from, to, nil
}

func heartbeatInterval(milliseconds string) (_ time.Duration, ok bool) {
	n, err := strconv.ParseUint(strings.TrimSpace(milliseconds), 10, 63)
	if n == 0 || n > uint64(longestBeat.Milliseconds()) {
		return 0, err == nil
	}
	return max(time.Duration(n)*time.Millisecond, shortestBeat), true
}
