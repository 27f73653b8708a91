// This is the AMQP program of the fault campaign, in test/torture. It answers each line of its input with a word,
// and then a body or an error. Bodies are in hex.
//
//	send KEY BODY   accepted, rejected, unsent or broken
//	receive         message, unsent or broken
//	accept          settled or broken
//
// Usage: torture ADDRESS HOST:PORT...
package main

import (
	"bufio"
	"context"
	"encoding/hex"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/Azure/go-amqp"
)

// silence is how long it waits for a machine before it tries another.
const silence = 2 * time.Second

// A client has one link. After a break, the next request connects again.
type client struct {
	address string
	hosts   []string

	conn      *amqp.Conn
	sender    *amqp.Sender
	receiver  *amqp.Receiver
	unsettled *amqp.Message
}

func main() {
	ctx := context.Background()
	c := client{address: os.Args[1], hosts: os.Args[2:]}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		switch words[0] {
		case "send":
			fmt.Println(c.send(ctx, words[1], words[2]))
		case "receive":
			fmt.Println(c.receive(ctx))
		case "accept":
			fmt.Println(c.accept(ctx))
		default:
			log.Fatalf("no request %q", words[0])
		}
	}
}

func (c *client) connect(ctx context.Context, sends bool) (err error) {
	if c.conn != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	host := c.hosts[rand.IntN(len(c.hosts))]
	c.conn, err = amqp.Dial(ctx, "amqp://"+host, &amqp.ConnOptions{IdleTimeout: silence})
	if err != nil {
		return err
	}
	session, err := c.conn.NewSession(ctx, nil)
	if err != nil {
		return err
	}
	if sends {
		c.sender, err = session.NewSender(ctx, c.address, nil)
		return err
	}
	// In this mode an outcome is sent unsettled, and the manager settles it once it is synced.
	options := amqp.ReceiverOptions{Credit: 4, SettlementMode: amqp.ReceiverSettleModeSecond.Ptr()}
	c.receiver, err = session.NewReceiver(ctx, c.address, &options)
	return err
}

// hangUp returns the answer for an error.
func (c *client) hangUp(word string, err error) string {
	if c.conn != nil {
		_ = c.conn.Close() // it may have broken already
		c.conn = nil
	}
	return fmt.Sprintf("%s %q", word, err)
}

func (c *client) send(ctx context.Context, key, text string) string {
	body, err := hex.DecodeString(text)
	if err != nil {
		log.Fatal(err)
	}
	if err := c.connect(ctx, true); err != nil {
		return c.hangUp("unsent", err)
	}
	message := amqp.NewMessage(body)
	message.Header = &amqp.MessageHeader{Durable: true, Priority: 4}
	message.ApplicationProperties = map[string]any{"idempotency-key": key}
	receipt, err := c.sender.SendWithReceipt(ctx, message, nil)
	if err != nil {
		return c.hangUp("broken", err)
	}
	state, err := receipt.Wait(ctx)
	if err != nil {
		return c.hangUp("broken", err)
	}
	switch state := state.(type) {
	case *amqp.StateAccepted:
		return "accepted"
	case *amqp.StateRejected:
		return fmt.Sprintf("rejected %q", state.Error)
	}
	return fmt.Sprintf("%T", state)
}

func (c *client) receive(ctx context.Context) string {
	if err := c.connect(ctx, false); err != nil {
		return c.hangUp("unsent", err)
	}
	message, err := c.receiver.Receive(ctx, nil)
	if err != nil {
		return c.hangUp("broken", err)
	}
	c.unsettled = message
	return "message " + hex.EncodeToString(message.GetData())
}

func (c *client) accept(ctx context.Context) string {
	if err := c.receiver.AcceptMessage(ctx, c.unsettled); err != nil {
		return c.hangUp("broken", err)
	}
	return "settled"
}
