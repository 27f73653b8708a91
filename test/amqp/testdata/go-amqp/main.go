// This program drives go-amqp by the commands that driver_test.go describes.
package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/go-amqp"
)

type settings struct {
	Address, Mechanism, User, Password, CA, Certificate string
	Idle                                                time.Duration // in milliseconds
}

type driver struct {
	conn       *amqp.Conn
	session    *amqp.Session
	sender     *amqp.Sender
	presettled bool
	receiver   *amqp.Receiver
	unsettled  []*amqp.Message
}

func main() {
	ctx := context.Background()
	var s settings
	if err := json.Unmarshal([]byte(os.Args[1]), &s); err != nil {
		log.Fatal(err)
	}
	var d driver
	answer("ok", d.connect(ctx, s))
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := append(strings.Fields(lines.Text()), "", "")
		answer(d.do(ctx, words[0], words[1], words[2]))
	}
}

func answer(text string, err error) {
	var refusal *amqp.Error
	switch {
	case err == nil:
		fmt.Println(text)
	case errors.As(err, &refusal):
		fmt.Println("error", refusal.Condition)
	case strings.Contains(err.Error(), "auth failed with code 0x1"): // it has no type for SASL's outcome
		fmt.Println("error", amqp.ErrCondUnauthorizedAccess)
	default:
		log.Fatal(err)
	}
}

func (d *driver) connect(ctx context.Context, s settings) (err error) {
	options := &amqp.ConnOptions{IdleTimeout: s.Idle * time.Millisecond}
	switch s.Mechanism {
	case "ANONYMOUS":
		options.SASLType = amqp.SASLTypeAnonymous()
	case "PLAIN":
		options.SASLType = amqp.SASLTypePlain(s.User, s.Password)
	case "EXTERNAL":
		options.SASLType = amqp.SASLTypeExternal("")
	}
	scheme := "amqp://"
	if s.CA != "" {
		scheme = "amqps://"
		options.TLSConfig, err = loadTLS(s)
		if err != nil {
			return err
		}
	}
	d.conn, err = amqp.Dial(ctx, scheme+s.Address, options)
	if err != nil {
		return err
	}
	d.session, err = d.conn.NewSession(ctx, nil)
	return err
}

func loadTLS(s settings) (*tls.Config, error) {
	ca, err := os.ReadFile(s.CA)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(ca)
	if s.Certificate == "" {
		return config, nil
	}
	pair, err := tls.LoadX509KeyPair(s.Certificate, s.Certificate)
	config.Certificates = []tls.Certificate{pair}
	return config, err
}

func (d *driver) do(ctx context.Context, verb, first, second string) (string, error) {
	switch verb {
	case "sender":
		return "ok", d.attachSender(ctx, first, second)
	case "receiver":
		return d.attachReceiver(ctx, first, second)
	case "send":
		message := &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Value: first}
		if second != "" {
			message.Properties = &amqp.MessageProperties{ReplyTo: &second}
		}
		return d.send(ctx, message)
	case "send-sample":
		return d.send(ctx, sample(first))
	case "credit":
		count, err := strconv.Atoi(first)
		return "ok", errors.Join(err, d.receiver.IssueCredit(uint32(count)))
	case "drain":
		return "ok", d.receiver.DrainCredit(ctx, nil)
	case "receive":
		return d.receive(ctx)
	case "receive-sample":
		message, err := d.receiver.Receive(ctx, nil)
		if err != nil {
			return "", err
		}
		return compare(message, first), d.receiver.AcceptMessage(ctx, message)
	case "settle":
		return "ok", d.settle(ctx, first)
	case "close":
		// Conn.Close does not wait for the manager's answer, but this does.
		return "ok", errors.Join(d.session.Close(ctx), d.conn.Close())
	}
	return "", fmt.Errorf("no command %q", verb)
}

func (d *driver) attachSender(ctx context.Context, address, mode string) (err error) {
	var options amqp.SenderOptions
	d.presettled = mode == "settled"
	if d.presettled {
		options.SettlementMode = amqp.SenderSettleModeSettled.Ptr()
	}
	d.sender, err = d.session.NewSender(ctx, address, &options)
	return err
}

func (d *driver) attachReceiver(ctx context.Context, address, mode string) (source string, err error) {
	options := amqp.ReceiverOptions{Credit: -1, DynamicAddress: address == "dynamic"}
	if options.DynamicAddress {
		address = ""
	}
	switch mode {
	case "settled":
		options.RequestedSenderSettleMode = amqp.SenderSettleModeSettled.Ptr()
	case "second":
		options.SettlementMode = amqp.ReceiverSettleModeSecond.Ptr()
	}
	d.receiver, err = d.session.NewReceiver(ctx, address, &options)
	if err != nil {
		return "", err
	}
	return d.receiver.Address(), nil
}

func (d *driver) send(ctx context.Context, message *amqp.Message) (string, error) {
	if d.presettled {
		return "sent", d.sender.Send(ctx, message, nil)
	}
	receipt, err := d.sender.SendWithReceipt(ctx, message, nil)
	if err != nil {
		return "", err
	}
	state, err := receipt.Wait(ctx)
	switch state := state.(type) {
	case *amqp.StateAccepted:
		return "accepted", err
	case *amqp.StateRejected:
		return "rejected " + string(state.Error.Condition), err
	}
	return fmt.Sprint(state), err
}

func (d *driver) receive(ctx context.Context) (string, error) {
	message, err := d.receiver.Receive(ctx, nil)
	if err != nil {
		return "", err
	}
	d.unsettled = append(d.unsettled, message)
	var count uint32
	if message.Header != nil {
		count = message.Header.DeliveryCount
	}
	text := fmt.Sprint(message.Value, " ", count)
	if message.Properties != nil && message.Properties.ReplyTo != nil {
		text += " " + *message.Properties.ReplyTo
	}
	return text, nil
}

func (d *driver) settle(ctx context.Context, outcome string) error {
	message := d.unsettled[0]
	d.unsettled = d.unsettled[1:]
	switch outcome {
	case "accepted":
		return d.receiver.AcceptMessage(ctx, message)
	case "released":
		return d.receiver.ReleaseMessage(ctx, message)
	case "rejected":
		return d.receiver.RejectMessage(ctx, message, &amqp.Error{Condition: "example:unwanted"})
	}
	return d.receiver.ModifyMessage(ctx, message, &amqp.ModifyMessageOptions{
		DeliveryFailed:    outcome != "modified",
		UndeliverableHere: outcome == "undeliverable",
	})
}
