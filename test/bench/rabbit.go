package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const shovel = `{"src-uri": %q, "src-queue": %q, "src-predeclared": true,
"dest-uri": "amqp://", "dest-queue": %[2]q, "dest-predeclared": true, "ack-mode": "on-confirm"}`

type rabbit struct {
	site      *Site
	queueType string
	mode      uint8 // of delivery

	adminConn *amqp.Connection
	admin     *amqp.Channel
}

// env keeps all state in the site, and epmd and distribution on loopback.
func (r *rabbit) env() []string {
	return []string{
		"HOME=" + r.site.Dir,
		"LC_ALL=C.UTF-8",
		"ERL_EPMD_ADDRESS=" + loopback,
		fmt.Sprint("ERL_EPMD_PORT=", r.site.Spare[0]),
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
		fmt.Sprint("RABBITMQ_DIST_PORT=", r.site.Spare[1]),
		fmt.Sprintf("RABBITMQ_NODENAME=s%d@localhost", r.site.Port),
		"RABBITMQ_CONFIG_FILE=" + r.site.Path("rabbitmq.conf"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + r.site.Path("plugins"),
		"RABBITMQ_MNESIA_BASE=" + r.site.Path("data"),
		"RABBITMQ_LOG_BASE=" + r.site.Path("log"),
		"RABBITMQ_ALLOW_INPUT=1", // makes the start script exec the VM
	}
}

func (r *rabbit) configure(more string) error {
	plugins := "[]."
	if r.site.Upstream != nil {
		plugins = "[rabbitmq_shovel]."
	}
	config := fmt.Sprintf("listeners.tcp.1 = %s\ndistribution.listener.interface = %s\n", r.site.Addr(), loopback)
	return errors.Join(r.site.Write("rabbitmq.conf", config+more), r.site.Write("plugins", plugins))
}

func (r *rabbit) Start() error {
	if err := r.configure(""); err != nil {
		return err
	}
	if err := r.site.Run(r.env(), "epmd"); err != nil {
		return err
	}
	return r.site.Run(r.env(), "rabbitmq-server", "-noinput")
}

func rabbitURL(site *Site) string { return "amqp://guest:guest@" + site.Addr() }

func (r *rabbit) dial() (*amqp.Connection, *amqp.Channel, error) {
	conn, err := amqp.Dial(rabbitURL(r.site))
	if err != nil {
		return nil, nil, err
	}
	channel, err := conn.Channel()
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, channel, nil
}

func (r *rabbit) Declare(queue string) error {
	_, err := r.Depth(queue)
	return err
}

// Depth leaves out messages that are delivered but not yet acknowledged.
func (r *rabbit) Depth(queue string) (depth int, err error) {
	if r.admin == nil || r.admin.IsClosed() {
		r.Close()
		if r.adminConn, r.admin, err = r.dial(); err != nil {
			return 0, err
		}
	}
	info, err := r.admin.QueueDeclare(queue, true, false, false, false, amqp.Table{amqp.QueueTypeArg: r.queueType})
	return info.Messages, err
}

func (r *rabbit) Close() {
	if r.adminConn != nil {
		_ = r.adminConn.Close()
	}
}

func (r *rabbit) Link(queue string) error {
	if err := r.Declare(queue); err != nil {
		return err
	}
	ctl := exec.Command("rabbitmqctl", "set_parameter", "shovel", queue, fmt.Sprintf(shovel, rabbitURL(r.site.Upstream), queue))
	ctl.Env = append(os.Environ(), r.env()...)
	if output, err := ctl.CombinedOutput(); err != nil {
		return fmt.Errorf("rabbitmqctl: %w: %s", err, output)
	}
	return nil
}

// Consume acknowledges cumulatively: each quarter window, or after a few milliseconds.
func (r *rabbit) Consume(ctx context.Context, queue string, got func([]byte)) error {
	conn, channel, err := r.dial()
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if err := channel.Qos(window, 0, false); err != nil {
		return err
	}
	deliveries, err := channel.ConsumeWithContext(ctx, queue, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	tick := time.NewTicker(5 * time.Millisecond)
	defer tick.Stop()
	var latest, acknowledged uint64
	for open := true; open; {
		select {
		case delivery, ok := <-deliveries:
			if open = ok; ok {
				got(delivery.Body)
				if latest = delivery.DeliveryTag; latest-acknowledged < window/4 {
					continue
				}
			}
		case <-tick.C:
		}
		if latest > acknowledged {
			if err := channel.Ack(latest, true); err != nil {
				return err
			}
			acknowledged = latest
		}
	}
	return channel.Close()
}

func (r *rabbit) Producer(queue string) (Producer, error) { return r.producer("", queue) }

func (r *rabbit) producer(exchange, queue string) (Producer, error) {
	conn, channel, err := r.dial()
	if err != nil {
		return nil, err
	}
	confirms := channel.NotifyPublish(make(chan amqp.Confirmation, maxInFlight))
	if err := channel.Confirm(false); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &rabbitProducer{conn, channel, exchange, queue, r.mode, confirms, time.NewTimer(patience)}, nil
}

type rabbitProducer struct {
	conn     *amqp.Connection
	channel  *amqp.Channel
	exchange string
	queue    string
	mode     uint8
	confirms chan amqp.Confirmation
	timer    *time.Timer
}

func (p *rabbitProducer) Send(body []byte) error {
	return p.channel.Publish(p.exchange, p.queue, false, false, amqp.Publishing{DeliveryMode: p.mode, Body: body})
}

func (p *rabbitProducer) Confirm() error {
	p.timer.Reset(patience)
	select {
	case confirm := <-p.confirms:
		if !confirm.Ack {
			return errors.New("a put was refused, or its channel closed")
		}
		return nil
	case <-p.timer.C:
		return errNoConfirm
	}
}

func (p *rabbitProducer) Close() { _ = p.conn.Close() }
