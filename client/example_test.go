package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/bargemq/barge/client"
)

func Example() {
	_, err := conn.Put(ctx, "ORDERS", client.Message{Body: []byte("two crates")})
	check(err)
	order, err := conn.Get(ctx, "ORDERS", 5*time.Second)
	check(err)
	fmt.Printf("%s\n", order.Body)

	_, err = conn.Get(ctx, "ORDERS", 0)
	fmt.Println(errors.Is(err, client.ErrNoMessage))
	// Output:
	// two crates
	// true
}

func ExampleTx() {
	_, err := conn.Put(ctx, "ORDERS", client.Message{Body: []byte("two crates")})
	check(err)

	tx := conn.Begin()
	defer func() { check(tx.Backout(ctx)) }()
	order, err := tx.Get(ctx, "ORDERS", 0)
	check(err)
	_, err = tx.Put(ctx, "INVOICES", client.Message{Body: fmt.Appendf(nil, "for %s", order.Body)})
	check(err)
	check(tx.Commit(ctx))

	invoice, err := conn.Get(ctx, "INVOICES", 0)
	check(err)
	fmt.Printf("%s\n", invoice.Body)
	// Output: for two crates
}

func ExampleConn_Request() {
	go func() { // the server
		request, err := conn.Get(ctx, "PRICES", time.Minute)
		check(err)
		_, err = conn.Put(ctx, request.ReplyTo, client.Message{Body: []byte("3.20"), CorrelID: request.CorrelID})
		check(err)
	}()

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	reply, err := conn.Request(ctx, "PRICES", client.Message{Body: []byte("oranges")})
	check(err)
	fmt.Printf("%s\n", reply.Body)
	// Output: 3.20
}

func ExampleAttachment() {
	manifest := client.Attachment{Name: "manifest.txt", Open: func(context.Context) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader("quay 4")), nil
	}} // or client.AttachFile(path)
	_, err := conn.Put(ctx, "ORDERS", client.Message{Attachments: []client.Attachment{manifest}})
	check(err)

	tx := conn.Begin()
	order, err := tx.Get(ctx, "ORDERS", 0)
	check(err)
	for _, a := range order.Attachments {
		fmt.Printf("%s, %d bytes: ", a.Name, a.Size)
		content, err := a.Open(ctx)
		check(err)
		_, err = io.Copy(os.Stdout, content)
		check(errors.Join(err, content.Close()))
	}
	check(tx.Commit(ctx))
	// Output: manifest.txt, 6 bytes: quay 4
}

func ExampleConn_Open() {
	// SCRATCH is a model, so this makes a queue.
	q, err := conn.Open(ctx, "SCRATCH", client.ToDeliver|client.ToBrowse, client.Named("TILL.7"))
	check(err)
	_, err = q.Put(ctx, client.Message{Body: []byte("subtotal")})
	check(err)
	first, err := q.BrowseNext(ctx)
	check(err)
	info, err := conn.Inquire(ctx, q.Name())
	check(err)
	fmt.Printf("%s is %s, and holds %d: %s\n", q.Name(), info.Kind, info.Depth, first.Body)
	check(q.Close(ctx))
	// Output: TILL.7 is temporary, and holds 1: subtotal
}

func ExampleHandle_Notice() {
	alarms, err := conn.Open(ctx, "ALARMS", client.ToFetch)
	check(err)
	defer func() { check(alarms.Close(ctx)) }()
	_, err = conn.Put(ctx, "ALARMS", client.Message{Body: []byte("bilge pump 2"), Priority: 9})
	check(err)

	notice, err := alarms.Notice(ctx)
	check(err)
	fmt.Printf("%d bytes at priority %d: ", notice.Length, notice.Priority)
	alarm, err := alarms.Get(ctx, 0, client.WithID(notice.ID))
	check(err)
	fmt.Printf("%s\n", alarm.Body)
	// Output: 12 bytes at priority 9: bilge pump 2
}
