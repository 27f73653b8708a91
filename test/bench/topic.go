package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/test/bench/internal/stat"
)

// What the topic workload publishes, and to how many.
const publications, subscribers = 3000, 100

// A Broadcaster is a Driver that can give one message to many durable subscriptions.
type Broadcaster interface {
	// Subscribe makes a topic's subscriptions, and returns for each the name that Consume and Depth take.
	Subscribe(topic string, count int) ([]string, error)
	// Publisher opens a new connection.
	Publisher(topic string) (Producer, error)
}

// publishing has a load's producers publish.
type publishing struct {
	Driver
	Broadcaster
}

func (p publishing) Producer(topic string) (Producer, error) { return p.Publisher(topic) }

// broadcast times from the first publication until every subscriber has acknowledged the last.
func broadcast(s *server, row stat.Row) error {
	s.queues++
	topic := fmt.Sprint("t", s.queues)
	broadcaster := s.Driver.(Broadcaster)
	names, err := broadcaster.Subscribe(topic, subscribers)
	if err != nil {
		return err
	}
	loads, stops := make([]*load, len(names)), make([]func() error, len(names))
	for i, name := range names {
		loads[i] = newLoad(s.Driver, name, kiB)
		loads[i].sent.Store(publications)
		stops[i] = loads[i].consume(1)
	}
	time.Sleep(time.Second) // for them to connect
	source := newLoad(publishing{s.Driver, broadcaster}, topic, kiB)
	sent, err := source.produce(burst{producers: 1, inFlight: window, limit: publications, span: 10 * fillSpan})
	for _, l := range loads {
		if err == nil {
			err = errors.Join(l.awaitReceived(publications), l.awaitDepth(0))
		}
	}
	row.Add(stat.Rate, subscribers*sent.rateUntil(time.Now()))
	for i, l := range loads {
		err = errors.Join(err, stops[i](), l.checkIntact())
	}
	return err
}

func (b *barge) Subscribe(topic string, count int) (addresses []string, err error) {
	if err := b.connect(); err != nil {
		return nil, err
	}
	if _, err := b.output("grant", "bench", client.Topic("#"), "deliver,fetch"); err != nil {
		return nil, err
	}
	for n := range count {
		name := fmt.Sprint(topic, ".", n)
		if err := b.define("subscription", name, "--topic="+topic, "--user=bench"); err != nil {
			return nil, err
		}
		addresses = append(addresses, "subscription="+name)
	}
	return addresses, nil
}

func (b *barge) Publisher(topic string) (Producer, error) { return b.Producer(client.Topic(topic)) }

// Subscribe binds a queue for each to an exchange.
func (r *rabbit) Subscribe(topic string, count int) (queues []string, err error) {
	for n := range count {
		queue := fmt.Sprint(topic, ".", n)
		if err := r.Declare(queue); err != nil {
			return nil, err
		}
		if err := r.admin.QueueBind(queue, topic, "amq.direct", false, nil); err != nil {
			return nil, err
		}
		queues = append(queues, queue)
	}
	return queues, nil
}

func (r *rabbit) Publisher(topic string) (Producer, error) { return r.producer("amq.direct", topic) }

// Subscribe makes one stream, which keeps its messages, with a consumer for each.
func (n *natsStream) Subscribe(topic string, count int) (consumers []string, err error) {
	if err := n.connect(); err != nil {
		return nil, err
	}
	config := jetstream.StreamConfig{Name: topic, Subjects: []string{topic}, AllowAtomicPublish: true}
	if _, err := n.admin.CreateStream(context.Background(), config); err != nil {
		return nil, err
	}
	for i := range count {
		name := fmt.Sprint(topic, "/", i)
		if _, err := natsConsumer(n.admin, name); err != nil {
			return nil, err
		}
		consumers = append(consumers, name)
	}
	return consumers, nil
}

func (n *natsStream) Publisher(topic string) (Producer, error) { return n.Producer(topic) }
func (n *natsBatch) Publisher(topic string) (Producer, error)  { return n.Producer(topic) }
