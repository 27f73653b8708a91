package main

import (
	"context"
	"math/rand/v2"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/torture/check"
)

// B publishes. The history has each publication as one operation that puts a message on every flow in heard,
// so the checker wants it on all of them or on none.

// subscribed starts the name of a flow that is read from a durable subscription.
const subscribed = "subscription="

// topicDefinitions are by site. C would have B publish each again, if that had not done so already.
var topicDefinitions = map[string]string{
	"B": `
[[subscription]]
name = "HERE"
topic = "news/#"

[[subscription]]
name = "NEXT"
topic = "news/+"
to = "FED.NEXT@*"

[[subscription]]
name = "FAR"
topic = "#"
to = "FED.FAR@A"

[[subscription]]
name = "AGAIN"
topic = "news/#"
to = "@*"
`,
	"C": `
[[subscription]]
name = "ONWARD"
topic = "news/today"

[[subscription]]
name = "BACK"
topic = "news/#"
to = "@B"

[[grant]]
who = "caller"
queue = "topic=news/#"
privileges = ["deliver"]
`,
}

// broadcast publishes a message and puts one to every site that B sends to, apart or in a transaction.
func (p program) broadcast(ctx context.Context) error {
	news, heard := p.composeNews()
	m, fanned := p.compose(p.fanned, smallSize())
	topic, everywhere := client.Topic("news/today"), p.fanned.Name+"@*"
	if rand.IntN(2) == 0 {
		tx := p.conn.Begin()
		_, err := tx.Put(ctx, topic, news)
		if err == nil {
			_, err = tx.Put(ctx, everywhere, m)
		}
		return p.end(ctx, tx, check.Op{Puts: append(heard, fanned)}, err)
	}
	if err := p.putAs(ctx, topic, news, heard...); err != nil {
		return err
	}
	return p.putAs(ctx, everywhere, m, fanned)
}

// composeNews describes one message for each flow in heard. The first of those numbers it.
func (p program) composeNews() (m client.Message, heard []check.Message) {
	m, described := p.compose(p.heard[0], smallSize())
	if rand.IntN(8) == 0 {
		addAttachments(&m, &described)
	}
	for _, f := range p.heard {
		described.Queue = f.Name
		heard = append(heard, described)
	}
	return m, heard
}
