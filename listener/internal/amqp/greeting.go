package amqp

import (
	"errors"
	"io"
	"os"
	"strings"

	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/amqp/codec"
	"github.com/bargemq/barge/listener/internal/amqp/frame"
	"github.com/bargemq/barge/listener/internal/gateway"
)

// The mechanisms of SASL. With the last two, the caller is whoever its connection has shown it to be.
const (
	plain     = "PLAIN"
	external  = "EXTERNAL"
	anonymous = "ANONYMOUS"
)

// Greet implements gateway.Machine. It ends before the client's open, which JMS may not send for a long time.
func (c *connection) Greet(client io.ReadWriter) error {
	err := c.greet(client)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = frame.Errorf(frame.Forced, "the caller did not authenticate within %s", wire.GreetingTimeout)
	}
	if err != nil {
		_ = c.flush(client)
		return err
	}
	c.in.Limit = frame.MaxSize
	return nil
}

func (c *connection) greet(client io.ReadWriter) error {
	header, err := c.readHeader(client)
	switch {
	case err != nil:
		return err
	case header == frame.SASLHeader:
		c.awaitsHeader = true
		return c.authenticate(client)
	case header != frame.AMQPHeader:
		c.out.WriteHeader(frame.SASLHeader)
		return errOtherVersion(header)
	}
	c.out.WriteHeader(frame.AMQPHeader)
	err = c.connect("", "")
	if err != nil {
		c.sayGoodbye(err)
	}
	return err
}

func errOtherVersion(header string) error {
	return frame.Errorf(frame.NotImplemented, "the caller began with %q, which is not AMQP 1.0: "+
		"clients of AMQP 0-9-1, as are most for RabbitMQ, speak another protocol", header)
}

func (c *connection) authenticate(client io.ReadWriter) error {
	mechanisms := frame.Mechanisms{plain, anonymous}
	if c.hasCertificate {
		mechanisms = frame.Mechanisms{external, plain, anonymous}
	}
	c.out.WriteHeader(frame.SASLHeader)
	c.out.WriteSASL(mechanisms)
	user, password, err := c.readCredentials(client)
	if err == nil {
		err = c.connect(user, password)
	}
	_, isMistake := errors.AsType[*frame.Error](err)
	switch {
	case err == nil:
		c.out.WriteSASL(frame.Admitted)
	case isMistake || frame.ErrorOf(err).Condition == frame.Unauthorized:
		c.out.WriteSASL(frame.BadCredentials)
	default: // which a client with several addresses takes as a reason to try the next
		c.out.WriteSASL(frame.TryLater)
	}
	return err
}

func (c *connection) readCredentials(client io.ReadWriter) (user, password string, err error) {
	f, err := c.exchangeSASL(client, codec.SASLInit)
	if err != nil {
		return "", "", err
	}
	mechanism := string(f.Text())
	if mechanism == anonymous || mechanism == external && c.hasCertificate {
		return "", "", nil
	}
	if mechanism != plain {
		return "", "", frame.Errorf(frame.Unauthorized, "SASL %.32q was not offered: use %s", mechanism, plain)
	}
	response := f.Next().Payload()
	if len(response) == 0 {
		c.out.WriteSASL(frame.Challenge{})
		f, err = c.exchangeSASL(client, codec.SASLResponse)
		if err != nil {
			return "", "", err
		}
		response = f.Next().Payload()
	}
	return parsePlain(string(response))
}

func parsePlain(response string) (user, password string, err error) {
	actsAs, rest, _ := strings.Cut(response, "\x00")
	user, password, found := strings.Cut(rest, "\x00")
	switch {
	case !found || len(rest) > gateway.MaxCredentials:
		return "", "", frame.Errorf(frame.Unauthorized,
			"SASL PLAIN takes a user and a password, of at most %d bytes in all", gateway.MaxCredentials)
	case actsAs != "" && actsAs != user:
		return "", "", frame.Errorf(frame.Unauthorized,
			"%.64q asked to act as %.64q: leave out the authorisation id", user, actsAs)
	}
	return user, password, nil
}

func (c *connection) connect(user, password string) (err error) {
	c.writer.Manager, err = c.host.Connect(user, password)
	if err == nil && c.host.Welcome().Features&wire.JMS == 0 {
		return wire.Errorf(wire.Unavailable, "the replica that leads is too old for AMQP: upgrade it, or hand over")
	}
	return err
}

// turnAway lets a caller through SASL, which has no way to say why, and then tells it.
// It asks for no password, since the connection may lack TLS.
func (c *connection) turnAway(client io.ReadWriter, cause error) {
	header, _ := c.readHeader(client)
	if header == frame.SASLHeader {
		c.out.WriteHeader(frame.SASLHeader)
		c.out.WriteSASL(frame.Mechanisms{anonymous})
		_, err := c.exchangeSASL(client, codec.SASLInit)
		if err != nil {
			return
		}
		c.out.WriteSASL(frame.Admitted)
	}
	c.out.WriteHeader(frame.AMQPHeader)
	c.sayGoodbye(cause)
	_ = c.flush(client)
}

func (c *connection) readHeader(client io.Reader) (string, error) {
	for {
		header := c.in.Header()
		if header != "" {
			return header, nil
		}
		err := c.in.Fill(client)
		if err != nil {
			return "", err
		}
	}
}

// exchangeSASL sends what has been written, and reads the answer.
func (c *connection) exchangeSASL(client io.ReadWriter, wanted codec.Descriptor) (*codec.Fields, error) {
	var f frame.Frame
	whole := false
	err := c.flush(client)
	for err == nil && !whole {
		whole, err = c.in.Next(&f)
		if err == nil && !whole {
			err = c.in.Fill(client)
		}
	}
	if err == nil && (f.Type != frame.SASL || f.Fields.Of != wanted) {
		err = frame.Errorf(frame.IllegalState, "the caller sent %s, where %s was due", f.Fields.Of, wanted)
	}
	return &f.Fields, err
}

func (c *connection) flush(client io.Writer) error {
	_, err := client.Write(c.out.Bytes)
	c.out.Reset()
	return err
}
