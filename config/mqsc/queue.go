package mqsc

import (
	"slices"

	"github.com/bargemq/barge/config"
)

// SHARE, DEFSOPT and STRMQOS have no key of their own. The first two both decide one_consumer, and
// the last is copy_if_full only while there is a STREAMQ. A queue's MQSC keeps what the keys cannot say.

func newQueue(o object) config.Queue {
	q := config.NewQueue(o.name, o.source)
	q.Type = queueTypes[o.typ]
	return q
}

// readQueue goes by the keys, which other commands may have changed since the attributes were kept.
func readQueue(q config.Queue, typ string) config.Attributes {
	all := read(q, q.MQSC, typ)
	readTrigger(q, all)
	if !among(holders, typ) || q.Usage == config.Transmission {
		return all
	}
	switch {
	case !q.OneConsumer:
		all["SHARE"], all["DEFSOPT"] = "YES", "SHARED"
	case all["DEFSOPT"] != "EXCL":
		all["SHARE"] = "NO"
	}
	switch {
	case q.CopyIfFull == config.SkipCopy:
		all["STRMQOS"] = "BESTEF"
	case q.CopyTo != "":
		all["STRMQOS"] = "MUSTDUP"
	}
	return all
}

func buildQueue(c *config.Catalog, q config.Queue, o object, given config.Attributes) (config.Queue, error) {
	topicObject := topicObjectOf(o.attributes)
	if topicObject != "" {
		given = merged(given, config.Attributes{"TARGET": targetFor(c, topicObject)})
	} else if given["TARGTYPE"] != "" {
		given = merged(given, config.Attributes{"TARGET": o.attributes["TARGET"]})
	}
	if err := write(&q, o.typ, given); err != nil {
		return q, err
	}
	transmits := q.Usage == config.Transmission
	if !extends(given, "one_consumer") {
		// A transmission queue has one already: its channel.
		q.OneConsumer = !transmits && (o.attributes["SHARE"] == "NO" || o.attributes["DEFSOPT"] == "EXCL")
	}
	if transmits && isInternal(q.Name) { // which has no work here
		q.FIFO, q.CopyTo = false, ""
	}
	if !extends(given, "copy_if_full") {
		q.CopyIfFull = ifFull(q, o.attributes["STRMQOS"])
	}

	said, err := buildTrigger(&q, o, given) // by the keys
	if err != nil {
		return q, err
	}
	said = append(said, "TARGTYPE")
	if !transmits && o.attributes["DEFSOPT"] != "EXCL" {
		said = append(said, "SHARE")
	}
	if q.CopyTo != "" {
		said = append(said, "STRMQOS")
	}
	q.MQSC = keep(o, said...)
	if topicObject != "" {
		q.MQSC = merged(q.MQSC, config.Attributes{"TARGET": topicObject})
	}
	return q, checkSupported(q)
}

// extends reports whether the extension among some attributes sets a key.
func extends(given config.Attributes, key string) bool {
	return slices.ContainsFunc(given.List(extension), func(item string) bool { return keyOf(item) == key })
}

func ifFull(q config.Queue, quality string) config.IfFull {
	switch {
	case q.CopyTo != "" && quality == "BESTEF":
		return config.SkipCopy
	case q.CopyTo != "" && q.CopyIfFull == config.RefusePut:
		return config.RefusePut
	}
	return ""
}

// checkSupported is ahead of config.Check, so that in an included file these are warnings, and stop no start.
func checkSupported(q config.Queue) error {
	switch {
	case q.Usage == config.Transmission && q.FIFO:
		return unsupported("MSGDLVSQ(FIFO) on a transmission queue, which is sent by priority: use MSGDLVSQ(PRIORITY)")
	case q.Usage == config.Transmission && q.CopyTo != "":
		return unsupported("STREAMQ on a transmission queue: use STREAMQ(' '), and copy at the destination")
	}
	return nil
}

// queueExtras returns the extension that, with all, defines a queue in full.
func queueExtras(c *config.Catalog, o object, all config.Attributes) string {
	q := c.Queues[o.name]
	if q.CopyIfFull == config.RefusePut {
		q.CopyIfFull = "" // STRMQOS(MUSTDUP) says it, and an extension would override a STRMQOS beside a LIKE
	}
	return extras(q, all, func(given config.Attributes) (config.Queue, error) {
		return buildQueue(c, newQueue(o), o, given)
	})
}
