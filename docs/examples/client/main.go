// Command client shows the Go client at work. Its argument is the directory of a
// running manager with the queues ORDERS and INVOICES.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/bargemq/barge/client"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: client DIR")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir string) error {
	conn, err := client.Dial(ctx, dir)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()

	// One message at a time.
	if _, err := conn.Put(ctx, "ORDERS", client.Message{Body: []byte("order 1")}); err != nil {
		return err
	}
	order, err := conn.Get(ctx, "ORDERS", 5*time.Second)
	if err != nil {
		return err
	}
	fmt.Printf("%s\n", order.Body)

	if err := putMany(ctx, conn, "order 2", "order 3"); err != nil {
		return err
	}
	if err := invoiceAll(ctx, conn); err != nil {
		return err
	}
	for invoice, err := range conn.Browse(ctx, "INVOICES") {
		if err != nil {
			return err
		}
		fmt.Printf("%s\n", invoice.Body)
	}
	return nil
}

// putMany sends first and confirms after, so that the messages share a sync.
func putMany(ctx context.Context, conn *client.Conn, bodies ...string) error {
	orders := conn.Pipeline("ORDERS")
	defer orders.Close()
	for _, body := range bodies {
		if err := orders.Send(ctx, client.Message{Body: []byte(body)}); err != nil {
			return err
		}
	}
	for orders.Unconfirmed() > 0 {
		if _, err := orders.Confirm(ctx); err != nil {
			return err
		}
	}
	return nil
}

// invoiceAll turns each order into an invoice, exactly once whatever crashes.
func invoiceAll(ctx context.Context, conn *client.Conn) error {
	orders := conn.Receive("ORDERS", client.ReceiveOptions{NoWait: true})
	for {
		order, err := orders.Next(ctx)
		if errors.Is(err, client.ErrNoMessage) {
			return orders.Close(ctx)
		} else if err != nil {
			return err
		}
		tx := conn.Begin()
		if _, err := tx.Put(ctx, "INVOICES", client.Message{Body: fmt.Appendf(nil, "invoice for %s", order.Body)}); err != nil {
			return err
		}
		if err := tx.Ack(order); err != nil {
			return err
		}
		if err := tx.Commit(ctx); err != nil {
			return err
		}
	}
}
