package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const natsConfig = `listen: %q
server_name: %s
jetstream {
	store_dir: %q
	domain: %[2]s
	%[4]s
}
`

const natsSyncAlways = "sync_interval: always"

// natsStream uses a JetStream work queue. Sites are joined as leaf nodes.
type natsStream struct {
	site    *Site
	options string // for the jetstream block
	storage jetstream.StorageType
	admin   jetstream.JetStream

	grouped bool
	leader  string // the address of the last stream's, in a group
}

func natsDomain(site *Site) string { return fmt.Sprint("s", site.Port) }

func (n *natsStream) Start() error {
	if n.grouped {
		return n.startGroup()
	}
	config := fmt.Sprintf(natsConfig, n.site.Addr(), natsDomain(n.site), n.site.Dir, n.options)
	switch {
	case n.site.Forwards:
		config += fmt.Sprintf("leafnodes { listen: %q }\n", addressOf(n.site.Spare[0]))
	case n.site.Upstream != nil:
		config += fmt.Sprintf("leafnodes { remotes: [{url: %q}] }\n", "nats://"+addressOf(n.site.Upstream.Spare[0]))
	}
	if err := n.site.Write("nats.conf", config); err != nil {
		return err
	}
	return n.site.Run(nil, "nats-server", "-c", n.site.Path("nats.conf"))
}

func (n *natsStream) dial() (jetstream.JetStream, error) {
	conn, err := nats.Connect(cmp.Or(n.leader, n.site.Addr()), nats.NoReconnect(), nats.Timeout(patience))
	if err != nil {
		return nil, err
	}
	return jetstream.New(conn, jetstream.WithDefaultTimeout(patience), jetstream.WithPublishAsyncMaxPending(maxInFlight+1))
}

func (n *natsStream) connect() (err error) {
	if n.admin == nil {
		n.admin, err = n.dial()
	}
	return err
}

func (n *natsStream) Close() {
	if n.admin != nil {
		n.admin.Conn().Close()
	}
}

func (n *natsStream) create(config jetstream.StreamConfig) error {
	if err := n.connect(); err != nil {
		return err
	}
	config.Retention, config.Storage = jetstream.WorkQueuePolicy, n.storage
	if !n.grouped {
		_, err := n.admin.CreateStream(context.Background(), config)
		return err
	}
	config.Replicas = groupSize
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second) // a group that is forming does not answer
	defer cancel()
	stream, err := n.admin.CreateStream(ctx, config)
	if err == nil {
		n.leader = loopback + ":" + strings.TrimPrefix(stream.CachedInfo().Cluster.Leader, "s")
	}
	return err
}

func (n *natsStream) Declare(queue string) error {
	return n.create(jetstream.StreamConfig{Name: queue, Subjects: []string{queue}})
}

func (n *natsStream) Link(queue string) error {
	if err := n.connect(); err != nil {
		return err
	}
	// A source that is made before the leaf nodes have met is retried only much later.
	upstream, err := jetstream.NewWithDomain(n.admin.Conn(), natsDomain(n.site.Upstream))
	if err != nil {
		return err
	}
	if err := until(context.Background(), func() error {
		_, err := upstream.Stream(context.Background(), queue)
		return err
	}); err != nil {
		return err
	}
	source := &jetstream.StreamSource{Name: queue, Domain: natsDomain(n.site.Upstream)}
	return n.create(jetstream.StreamConfig{Name: queue, Sources: []*jetstream.StreamSource{source}})
}

func (n *natsStream) Depth(queue string) (int, error) {
	if err := n.connect(); err != nil {
		return 0, err
	}
	if stream, own, isConsumer := strings.Cut(queue, "/"); isConsumer {
		consumer, err := n.admin.Consumer(context.Background(), stream, "c"+own)
		if err != nil {
			return 0, err
		}
		return int(consumer.CachedInfo().NumPending) + consumer.CachedInfo().NumAckPending, nil
	}
	stream, err := n.admin.Stream(context.Background(), queue)
	if err != nil {
		return 0, err
	}
	return int(stream.CachedInfo().State.Msgs), nil
}

// natsConsumer takes the name of a stream, or STREAM/CONSUMER for one of several.
func natsConsumer(js jetstream.JetStream, name string) (jetstream.Consumer, error) {
	stream, own, _ := strings.Cut(name, "/")
	return js.CreateOrUpdateConsumer(context.Background(), stream, jetstream.ConsumerConfig{
		Durable: "c" + own, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: 4 * window})
}

func (n *natsStream) Consume(ctx context.Context, queue string, got func([]byte)) error {
	js, err := n.dial()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	consumer, err := natsConsumer(js, queue)
	if err != nil {
		return err
	}
	subscription, err := consumer.Consume(func(message jetstream.Msg) {
		_ = message.Ack() // it fails only with the connection, which Flush reports
		got(message.Data())
	}, jetstream.PullMaxMessages(window))
	if err != nil {
		return err
	}
	<-ctx.Done()
	// What was fetched and not acknowledged would stay hidden for half a minute.
	subscription.Drain()
	<-subscription.Closed()
	return js.Conn().Flush()
}

func (n *natsStream) Producer(queue string) (Producer, error) {
	js, err := n.dial()
	if err != nil {
		return nil, err
	}
	return &natsProducer{js: js, subject: queue, timer: time.NewTimer(patience)}, nil
}

type natsProducer struct {
	js      jetstream.JetStream
	subject string
	pending []jetstream.PubAckFuture
	timer   *time.Timer
}

func (p *natsProducer) Send(body []byte) error {
	future, err := p.js.PublishAsync(p.subject, body)
	if err == nil {
		p.pending = append(p.pending, future)
	}
	return err
}

func (p *natsProducer) Confirm() error {
	oldest := p.pending[0]
	p.pending = p.pending[1:]
	p.timer.Reset(patience)
	select {
	case <-oldest.Ok():
		return nil
	case err := <-oldest.Err():
		return err
	case <-p.timer.C:
		return errNoConfirm
	}
}

func (p *natsProducer) Close() { p.js.Conn().Close() }
