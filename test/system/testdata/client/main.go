// This program uses only what the first release's client exports, and prints what it sees.
// Its argument is a manager with the queues IN and ONE, the second with a max_depth of 1.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/bargemq/barge/client"
)

const patience = 2 * time.Minute

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func text(body string) client.Message { return client.Message{Body: []byte(body)} }

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn := must(client.Dial(ctx, os.Args[1]))
	other := must(client.Dial(ctx, os.Args[1]))
	fields(ctx, conn)
	refusals(ctx, conn)
	pipeline(ctx, conn)
	waitingPuts(ctx, conn, other)
	transactions(ctx, conn)
	cargo(ctx, conn)
	request(ctx, conn, other)
	check(errors.Join(conn.Close(), other.Close()))
}

func fields(ctx context.Context, conn *client.Conn) {
	id := must(conn.Put(ctx, "IN", client.Message{
		Body: []byte("body"), Type: 5, Priority: 3, CorrelID: []byte("c"), ReplyTo: "IN",
		Properties: map[string]string{"k": "v"}, Expiry: time.Hour,
	}))
	m := must(conn.Get(ctx, "IN", 0, client.WithCorrelID([]byte("c"))))
	expires := m.Expiry > time.Hour-patience && m.Expiry <= time.Hour
	fmt.Println("fields:", string(m.Body), m.Type, m.Priority, string(m.CorrelID), m.ReplyTo, m.Properties,
		m.ID == id, expires)
}

func refusals(ctx context.Context, conn *client.Conn) {
	_, empty := conn.Get(ctx, "IN", 0)
	_, unknown := conn.Put(ctx, "NONE", text("lost"))
	_, long := conn.Put(ctx, "IN", client.Message{Body: make([]byte, 5<<20)})
	fmt.Println("refusals:", errors.Is(empty, client.ErrNoMessage), errors.Is(unknown, client.ErrUnknownQueue),
		errors.Is(long, client.ErrTooLong))
}

func pipeline(ctx context.Context, conn *client.Conn) {
	const count = 1000
	p := conn.Pipeline("IN")
	for n := range count {
		check(p.Send(ctx, text(strconv.Itoa(n))))
	}
	for range count {
		must(p.Confirm(ctx))
	}
	r := conn.Receive("IN", client.ReceiveOptions{Limit: count})
	inOrder := 0
	for n := range count {
		m := must(r.Next(ctx))
		if string(m.Body) == strconv.Itoa(n) {
			inOrder++
		}
		check(r.Ack(m))
	}
	check(r.Close(ctx))
	fmt.Println("pipeline:", inOrder, "in order")
}

func waitingPuts(ctx context.Context, conn, other *client.Conn) {
	must(conn.Put(ctx, "ONE", text("0")))
	_, err := conn.Put(ctx, "ONE", text("impatient"), client.WaitForRoom(10*time.Millisecond))
	fmt.Print("waiting puts: ", errors.Is(err, client.ErrQueueFull))
	p := conn.Pipeline("ONE", client.WaitForRoom(patience))
	for n := 1; n <= 4; n++ {
		check(p.Send(ctx, text(strconv.Itoa(n))))
	}
	for range 5 {
		fmt.Print(" ", string(must(other.Get(ctx, "ONE", patience)).Body))
	}
	for range 4 {
		must(p.Confirm(ctx))
	}
	fmt.Println()
}

func transactions(ctx context.Context, conn *client.Conn) {
	must(conn.Put(ctx, "IN", text("taken")))
	tx := conn.Begin()
	must(tx.Get(ctx, "IN", 0))
	must(tx.Put(ctx, "ONE", text("undone")))
	check(tx.Backout(ctx))

	tx = conn.Begin()
	m := must(tx.Get(ctx, "IN", 0))
	fmt.Println("backed out:", string(m.Body), m.Backouts)
	must(tx.Put(ctx, "ONE", text("made")))
	check(tx.Commit(ctx))
	fmt.Println("committed:", string(must(conn.Get(ctx, "ONE", 0)).Body))
}

func cargo(ctx context.Context, conn *client.Conn) {
	var content []byte
	for n := range 100_000 {
		content = strconv.AppendInt(content, int64(n), 10)
	}
	attached := text("attached")
	attached.Attachments = []client.Attachment{{
		Name: "file",
		Open: func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil },
	}}
	must(conn.Put(ctx, "IN", attached))
	tx := conn.Begin()
	a := must(tx.Get(ctx, "IN", 0)).Attachments[0]
	file := must(a.Open(ctx))
	fmt.Println("attachment:", a.Name == "file", bytes.Equal(must(io.ReadAll(file)), content))
	check(errors.Join(file.Close(), tx.Commit(ctx)))

	must(conn.PutFrom(ctx, "IN", client.Message{}, bytes.NewReader(content), -1))
	fmt.Println("long body:", bytes.Equal(must(conn.Get(ctx, "IN", 0)).Body, content))
}

func request(ctx context.Context, conn, server *client.Conn) {
	served := make(chan struct{})
	go func() {
		defer close(served)
		m := must(server.Get(ctx, "IN", patience))
		must(server.Put(ctx, m.ReplyTo, client.Message{Body: bytes.ToUpper(m.Body), CorrelID: m.CorrelID}))
	}()
	fmt.Println("reply:", string(must(conn.Request(ctx, "IN", text("hello"))).Body))
	<-served
}
