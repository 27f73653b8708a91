// Package metrics serves /metrics, in Prometheus's format. It asks qmgr afresh at each scrape,
// with the caller's rights.
package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/listener/internal/httpcall"
)

// Routes returns the one route.
func Routes() httpcall.Routes {
	return httpcall.Routes{"GET /metrics": httpcall.Handle(httpcall.PlainErrors, serve)}
}

// A scrape is what qmgr has told one caller. Nothing is kept between scrapes.
type scrape struct {
	health      admin.ManagerHealth
	syncs       admin.Histogram
	supervision admin.Supervision
	queues      []admin.QueueStatus
	channels    []admin.ChannelStatus
	sites       []admin.SiteStatus

	subscriptions []admin.SubscriptionStatus
}

func serve(w http.ResponseWriter, r *http.Request) error {
	s := new(scrape)
	if err := httpcall.WithAdmin(r, func(conn *admin.Conn) error { return s.take(r.Context(), conn) }); err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	labelled := prometheus.WrapRegistererWith(prometheus.Labels{"manager": s.health.Name}, registry)
	if err := labelled.Register(s); err != nil {
		return err
	}
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	return nil
}

func (s *scrape) take(ctx context.Context, conn *admin.Conn) (err error) {
	s.health, err = admin.CallOne[admin.ManagerHealth](ctx, conn, admin.Request{Verb: admin.Health})
	if err != nil {
		return err
	}
	s.syncs, err = admin.CallOne[admin.Histogram](ctx, conn, admin.Request{Verb: admin.SyncTimes})
	if err != nil {
		return err
	}
	s.supervision, err = admin.CallOne[admin.Supervision](ctx, conn, admin.Request{Verb: admin.Processes})
	if err != nil {
		return err
	}
	s.queues, err = admin.Call[admin.QueueStatus](ctx, conn, admin.Request{Verb: admin.ListQueues})
	if err != nil {
		return err
	}
	if err := s.takeSubscriptions(ctx, conn); err != nil {
		return err
	}
	s.channels, err = admin.Call[admin.ChannelStatus](ctx, conn, admin.Request{Verb: admin.ListChannels})
	if err != nil || s.health.Sites.All == 0 {
		return err
	}
	s.sites, err = admin.Call[admin.SiteStatus](ctx, conn, admin.Request{Verb: admin.ListSites})
	return err
}

// Describe implements prometheus.Collector. With no descriptions, it is not collected twice.
func (*scrape) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s *scrape) Collect(out chan<- prometheus.Metric) {
	s.collectManager(out)
	s.collectProcesses(out)
	s.collectQueues(out)
	s.collectTopics(out)
	s.collectSubscriptions(out)
	s.collectChannels(out)
	s.collectReplicas(out)
	s.collectSites(out)
}

// A series sends the samples of one metric.
type series func(value float64, labels ...string)

// A subject makes the series that share some labels.
type subject struct {
	out    chan<- prometheus.Metric
	prefix string
	labels []string
}

func (s subject) series(kind prometheus.ValueType, name, help string, more []string) series {
	desc := prometheus.NewDesc(s.prefix+name, help, append(more, s.labels...), nil)
	return func(value float64, labels ...string) {
		s.out <- prometheus.MustNewConstMetric(desc, kind, value, labels...)
	}
}

func (s subject) gauge(name, help string, firstLabels ...string) series {
	return s.series(prometheus.GaugeValue, name, help, firstLabels)
}

func (s subject) counter(name, help string) series {
	return s.series(prometheus.CounterValue, name+"_total", help, nil)
}

func oneIf(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}

func (s *scrape) collectManager(out chan<- prometheus.Metric) {
	manager := subject{out, "barge_", nil}
	attention := manager.gauge("attention_items", "Things that barge status lists as needing attention.")
	attention(float64(len(s.health.Attention) + s.health.AttentionOmitted))
	manager.gauge("build_info", "Always 1, with the running version.", "version")(1, s.health.Version)
	manager.gauge("dead_letters", "Messages on the dead-letter queue.")(float64(s.health.DeadLetters))
	manager.gauge("disk_bytes", "Space that the store takes.")(float64(s.health.DiskBytes))
	manager.gauge("kept_sent", "Confirmed messages that are kept for keep_sent.")(float64(s.health.KeptSent))
	manager.gauge("keys", "Keys of puts that are remembered.")(float64(s.health.Keys))
	dropped := manager.counter("reports_dropped", "Reports that could be neither sent nor dead-lettered.")
	dropped(float64(s.health.ReportsDropped))
	manager.counter("superseded", "Messages that later ones have replaced.")(float64(s.health.Superseded))
	buckets := map[float64]uint64{}
	for _, b := range s.syncs.Buckets {
		buckets[b.Seconds] = b.Count
	}
	syncs := prometheus.NewDesc("barge_sync_duration_seconds", "How long the disk takes to sync the log.", nil, nil)
	out <- prometheus.MustNewConstHistogram(syncs, s.syncs.Count, s.syncs.SumSeconds, buckets)
}

func (s *scrape) collectReplicas(out chan<- prometheus.Metric) {
	replica := subject{out, "barge_replica_", []string{"replica"}}
	up := replica.gauge("up", "Whether the leader hears from it.")
	role := replica.gauge("role", "1 for the role that it has, and 0 for the others.", "role")
	lag := replica.gauge("lag_bytes", "How much of the log it has yet to sync.")
	for _, r := range s.health.Replicas {
		up(oneIf(r.InContact), r.Name)
		lag(float64(r.LagBytes), r.Name)
		for _, each := range []admin.ReplicaRole{admin.Leader, admin.Follower, admin.Learner} {
			role(oneIf(r.Role == each), string(each), r.Name)
		}
	}
}

func (s *scrape) collectProcesses(out chan<- prometheus.Metric) {
	process := subject{out, "barge_process_", []string{"role", "name"}}
	up := process.gauge("up", "Whether the process is serving.")
	restarts := process.counter("restarts", "Times that the supervisor has replaced it after a failure.")
	memory := process.gauge("memory_bytes", "Its proportional set size.")
	for _, p := range s.supervision.Processes {
		up(oneIf(p.State == admin.ProcessRunning), string(p.Role), p.Name)
		restarts(float64(p.Restarts), string(p.Role), p.Name)
		memory(float64(p.MemoryBytes), string(p.Role), p.Name)
	}
}

func (s *scrape) collectQueues(out chan<- prometheus.Metric) {
	queue := subject{out, "barge_queue_", []string{"queue"}}
	depth := queue.gauge("depth", "Messages on the queue, the held and the delayed included.")
	delayed := queue.gauge("delayed", "Those that wait for their time, or for a retry.")
	consumers := queue.gauge("consumers", "Receivers, subscriptions and handles to fetch.")
	producers := queue.gauge("producers", "Open connections and channels that put to it.")
	maxDepth := queue.gauge("max_depth", "The most that it takes, if it has a limit.")
	bytes := queue.gauge("bytes", "What they take, attachments included.")
	maxBytes := queue.gauge("max_bytes", "The most that they may take, if it has a limit.")
	age := queue.gauge("oldest_age_seconds", "How long its oldest message has been on it.")
	warnAge := queue.gauge("warn_age_seconds", "The age that needs attention, if it has one.")
	puts := queue.counter("puts", "Messages that have arrived.")
	gets := queue.counter("gets", "Messages that have been taken or sent on.")
	expired := queue.counter("expired", "Messages that have expired.")
	purged := queue.counter("purged", "Messages that have been cleared or purged.")
	superseded := queue.counter("superseded", "Messages that later ones have replaced.")
	duplicates := queue.counter("duplicates", "Puts that stored nothing, since their keys had been used.")
	copiesSkipped := queue.counter("copies_skipped", "Copies that could not be made, if it has a copy_to.")
	for _, q := range s.queues {
		if !q.Holds() || q.Source == config.Temporary { // whose names would pile up in Prometheus
			continue
		}
		depth(float64(q.Depth), q.Name)
		bytes(float64(q.Bytes), q.Name)
		age(float64(q.OldestAgeSeconds), q.Name)
		puts(float64(q.Puts), q.Name)
		gets(float64(q.Gets), q.Name)
		expired(float64(q.Expired), q.Name)
		purged(float64(q.Purged), q.Name)
		superseded(float64(q.Superseded), q.Name)
		delayed(float64(q.Delayed), q.Name)
		consumers(float64(q.Consumers), q.Name)
		producers(float64(q.Producers), q.Name)
		duplicates(float64(q.Duplicates), q.Name)
		if q.CopyTo != "" {
			copiesSkipped(float64(q.CopiesSkipped), q.Name)
		}
		if q.MaxDepth != config.NoLimit {
			maxDepth(float64(q.MaxDepth), q.Name)
		}
		if q.MaxBytes > 0 {
			maxBytes(float64(q.MaxBytes), q.Name)
		}
		if q.WarnAge > 0 {
			warnAge(time.Duration(q.WarnAge).Seconds(), q.Name)
		}
	}
}

var channelStates = []admin.ChannelState{
	admin.Inactive, admin.Starting, admin.Binding, admin.Running,
	admin.Paused, admin.Retrying, admin.Stopping, admin.Stopped,
}

func (s *scrape) collectChannels(out chan<- prometheus.Metric) {
	channel := subject{out, "barge_channel_", []string{"channel", "partner"}}
	state := channel.gauge("state", "1 for the state that the channel is in, and 0 for the others.", "state")
	backlog := channel.gauge("backlog", "Messages that a sender has yet to have confirmed.")
	age := channel.gauge("oldest_age_seconds", "How long the oldest of those has waited.")
	inDoubt := channel.gauge("in_doubt", "Those of them that have been sent.")
	roundTrip := channel.gauge("round_trip_seconds", "The link's last round trip.")
	messages := channel.counter("messages", "Messages that have been confirmed.")
	sent := channel.counter("sent_bytes", "Bytes sent on the network.")
	received := channel.counter("received_bytes", "Bytes received from the network.")
	for _, c := range s.channels {
		for _, each := range channelStates {
			state(oneIf(c.State == each), string(each), c.Name, c.Partner)
		}
		roundTrip(c.RoundTripMS/1000, c.Name, c.Partner)
		messages(float64(c.Messages), c.Name, c.Partner)
		sent(float64(c.BytesSent), c.Name, c.Partner)
		received(float64(c.BytesReceived), c.Name, c.Partner)
		if c.Type == config.Sender {
			backlog(float64(c.Backlog), c.Name, c.Partner)
			age(float64(c.OldestAgeSeconds), c.Name, c.Partner)
			inDoubt(float64(c.InDoubt), c.Name, c.Partner)
		}
	}
}
