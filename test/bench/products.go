package main

import (
	"fmt"
	"os/exec"

	"github.com/nats-io/nats.go/jetstream"
	amqp "github.com/rabbitmq/amqp091-go"
)

// A product is one way of using a broker.
type product struct {
	driver func(*Site) Driver
	needs  []program
	// server names a server that is slow to start, and that several products can use in turn.
	server string
	// filler names a product that writes the same files without syncs, and so fills a deep queue sooner.
	filler string
	// backlog is how many messages take a few seconds to reach a second site.
	backlog int
	// burst ends the puts of a timed run early, where they far outrun the consumer.
	burst int
}

var products = map[string]product{
	"barge":       bargeProduct(true, overTCP),
	"barge-local": bargeProduct(true, overLocalSocket),
	"barge-tls":   bargeProduct(true, overTLS),
	"barge-mem":   bargeProduct(false, overTCP),

	"barge-amqp": {needs: needsBarge, driver: func(s *Site) Driver {
		return &overAMQP{Driver: &barge{site: s, persistent: true, amqp: true}, site: s}
	}},
	"rabbitmq-amqp": {needs: needsRabbit, server: "rabbit", driver: func(s *Site) Driver {
		return &overAMQP{Driver: &rabbit{site: s, queueType: amqp.QueueTypeQuorum}, site: s, prefix: "/queues/"}
	}},

	"barge-3": {needs: needsBarge,
		driver: func(s *Site) Driver { return &bargeGroup{barge{site: s, persistent: true}} }},
	"nats-3": {needs: needsNATS,
		driver: func(s *Site) Driver { return &natsStream{site: s, options: natsSyncAlways, grouped: true} }},
	"nats-batch-3": {needs: needsNATS, burst: 12_000,
		driver: func(s *Site) Driver {
			return &natsBatch{natsStream{site: s, options: natsSyncAlways, grouped: true}}
		}},
	"rabbit-quorum-3": {needs: needsRabbit, driver: func(s *Site) Driver {
		return &rabbitGroup{rabbit: rabbit{site: s, queueType: amqp.QueueTypeQuorum, mode: amqp.Persistent}}
	}},

	"beanstalkd": {needs: needsBeanstalkd, filler: "beanstalkd-nosync",
		driver: func(s *Site) Driver { return &beanstalkd{s, []string{"-b", s.Dir, "-f0"}} }},
	"beanstalkd-nosync": {needs: needsBeanstalkd,
		driver: func(s *Site) Driver { return &beanstalkd{s, []string{"-b", s.Dir, "-F"}} }},
	"beanstalkd-mem": {needs: needsBeanstalkd,
		driver: func(s *Site) Driver { return &beanstalkd{site: s} }},

	"nats": {needs: needsNATS, filler: "nats-nosync", backlog: 4_000,
		driver: func(s *Site) Driver { return &natsStream{site: s, options: natsSyncAlways} }},
	"nats-batch": {needs: needsNATS, filler: "nats-nosync", backlog: 4_000, burst: 12_000,
		driver: func(s *Site) Driver { return &natsBatch{natsStream{site: s, options: natsSyncAlways}} }},
	"nats-nosync": {needs: needsNATS, backlog: 50_000,
		driver: func(s *Site) Driver { return &natsStream{site: s} }},
	"nats-mem": {needs: needsNATS, backlog: 50_000,
		driver: func(s *Site) Driver { return &natsStream{site: s, storage: jetstream.MemoryStorage} }},

	"rabbit-quorum":  rabbitProduct(amqp.QueueTypeQuorum, amqp.Persistent),
	"rabbit-classic": rabbitProduct(amqp.QueueTypeClassic, amqp.Persistent),
	"rabbit-mem":     rabbitProduct(amqp.QueueTypeClassic, amqp.Transient),

	"valkey":          {needs: needsValkey, driver: func(s *Site) Driver { return &valkeyStream{valkeyServer{s, "yes"}} }},
	"valkey-mem":      {needs: needsValkey, driver: func(s *Site) Driver { return &valkeyStream{valkeyServer{s, "no"}} }},
	"valkey-list":     {needs: needsValkey, driver: func(s *Site) Driver { return &valkeyList{valkeyServer{s, "yes"}} }},
	"valkey-list-mem": {needs: needsValkey, driver: func(s *Site) Driver { return &valkeyList{valkeyServer{s, "no"}} }},
}

func bargeProduct(persistent bool, via transport) product {
	return product{needs: needsBarge, backlog: 400_000,
		driver: func(s *Site) Driver { return &barge{site: s, persistent: persistent, transport: via} }}
}

func rabbitProduct(queueType string, mode uint8) product {
	return product{needs: needsRabbit, server: "rabbit", backlog: 50_000,
		driver: func(s *Site) Driver { return &rabbit{site: s, queueType: queueType, mode: mode} }}
}

// A program must be on the PATH.
type program struct{ name, install string }

const installRabbit = "run `micromamba create -p DIR -c conda-forge rabbitmq-server`, and add DIR/lib/rabbitmq/sbin and DIR/bin to the PATH"

var (
	needsBarge      = []program{{"barge", "use `make bench`, which builds it"}}
	needsBeanstalkd = []program{{"beanstalkd", "run `apt-get install beanstalkd`"}}
	needsNATS       = []program{{"nats-server", "run `go install github.com/nats-io/nats-server/v2@v2.15.3`, and add Go's bin directory to the PATH"}}
	needsRabbit     = []program{{"rabbitmq-server", installRabbit}, {"rabbitmqctl", installRabbit}, {"epmd", installRabbit}}
	needsValkey     = []program{{"valkey-server", "run `micromamba create -p DIR -c conda-forge valkey-server`, and add DIR/bin to the PATH"}}
	needsStrace     = []program{{"strace", "run `apt-get install strace`"}}
)

func (p program) find() error {
	if _, err := exec.LookPath(p.name); err != nil {
		return fmt.Errorf("%s is not on the PATH: %s", p.name, p.install)
	}
	return nil
}
