package queues

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/selector"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/internal/index"
	"github.com/bargemq/barge/qmgr/internal/journal"
)

// A report joins the commit of the event that it tells of, so it is made exactly once.
// It never holds that up: one that cannot be sent is dead-lettered, or else dropped and counted.

// reportNews is how long status tells of a report that was dropped.
const reportNews = 10 * time.Minute

// DroppedReports are those that could be neither sent nor dead-lettered.
type DroppedReports struct {
	Count int64
	at    time.Time
	cause error
}

// LatelyDropped returns why a report was last dropped, if that is still news.
func (set *Set) LatelyDropped() error {
	if set.Now().Sub(set.DroppedReports.at) >= reportNews {
		return nil
	}
	return set.DroppedReports.cause
}

// Consume deletes a message that a program has taken, as a user if that is known.
func (set *Set) Consume(p index.Place, user string) {
	set.Note(journal.Delivered, p, user)
	if report, ok := set.StageDeliveryReport(p); ok {
		set.Publish(report)
	}
	set.state.Remove(p)
}

// StageDeliveryReport is for a message that a program has taken, and reports whether it wants one.
func (set *Set) StageDeliveryReport(p index.Place) (index.Place, bool) {
	if set.state.Uses == 0 {
		return index.Place{}, false
	}
	return set.stageLastReport(p, wire.OnDelivery)
}

// Expire deletes a message whose time has come.
func (set *Set) Expire(q *Live, p index.Place) {
	if report, ok := set.stageLastReport(p, wire.OnExpiry); ok {
		set.Publish(report)
	}
	set.Note(journal.Expired, p, "")
	set.state.Remove(p)
	q.Expired++
}

// stageLastReport is for a message that is about to go.
func (set *Set) stageLastReport(p index.Place, event wire.Reports) (index.Place, bool) {
	logged, m := set.state.Find(p)
	q := Of(logged)
	if m == nil || !q.mayReport || event == wire.OnDelivery && q.Def.Usage == config.Transmission {
		return index.Place{}, false
	}
	content, ok := set.Content(m)
	if !ok {
		return index.Place{}, false // qmgr is stopping
	}
	about := set.Peek(content)
	if about.Reports&event == 0 || about.DeadReason != 0 {
		return index.Place{}, false
	}
	return set.stageReport(about, event, q)
}

// stageReport does not keep about, which may be what Peek has returned.
func (set *Set) stageReport(about *wire.Message, event wire.Reports, q *Live) (index.Place, bool) {
	if wire.DecodeHeader(about.Header).Kind == wire.Report {
		return index.Place{}, false
	}
	to := about.ReplyTo
	forbidden := about.Reports&wire.ReportsForbidden != 0
	unwanted := about.InvitesReply
	report := set.newReport(about, event, q)
	by := Claimant{AtOnce: true, isReport: true}
	r, cause := set.host.Route(to)
	switch {
	case wire.ReasonOf(cause) == wire.UnknownObject && unwanted:
		set.Purged++ // as it would have been, with the temporary queue
		return index.Place{}, false
	case cause == nil && forbidden:
		cause = wire.Errorf(wire.NotAuthorised, "the partner that sent the message may not have reports sent to %s, "+
			"which is not in its direction: grant it deliver there", to)
	case cause == nil:
		report.Destination = r.Destination
		var staged index.Place
		staged, cause = set.Stage(r.Queue, report, by)
		if cause == nil {
			return staged, true
		}
	}
	if !set.TakesLateReplies() {
		set.dropReport(to, ErrNotDeadLettered(cause, errNoRoomWithoutGrant))
		return index.Place{}, false
	}
	report.Destination = to
	staged, err := set.StageDeadLetter(report, cause, by)
	if err != nil {
		set.dropReport(to, ErrNotDeadLettered(cause, err))
	}
	return staged, err == nil
}

var errNoRoomWithoutGrant = wire.Errorf(wire.QueueFull,
	"the dead-letter queue holds too much to take reports or late replies: move or clear its messages")

func (set *Set) dropReport(to string, cause error) {
	set.DroppedReports = DroppedReports{set.DroppedReports.Count + 1, set.Now(), cause}
	set.deadLetterLog.Error().Str("destination", to).Err(cause).Msg("dropped a report")
}

// newReport uses only what a released manager passes on, but for its kind and feedback.
func (set *Set) newReport(about *wire.Message, event wire.Reports, q *Live) *wire.Message {
	header := wire.Header{Kind: wire.Report}
	where := q.Def.Name + "@" + set.state.Catalog.Manager.Name
	report := &wire.Message{
		Type: about.Type, Priority: about.Priority, Persistent: about.Persistent, CorrelID: slices.Clone(about.ID[:]),
		Properties: []wire.Property{{Name: "report", Value: event.String()}, {Name: "report_queue", Value: where}},
	}
	var outcome string
	switch event {
	case wire.OnArrival:
		header.Feedback = wire.FeedbackArrival
		outcome = "has arrived on " + where
	case wire.OnDelivery:
		header.Feedback = wire.FeedbackDelivery
		outcome = "has been taken from " + where
	case wire.OnExpiry:
		header.Feedback = wire.FeedbackExpiry
		outcome = "has expired on " + where
	default:
		header.Feedback = uint32(about.DeadReason)
		outcome = fmt.Sprintf("for %s is a dead letter on %s: %s", about.Destination, where, about.DeadText)
		reason := wire.Property{Name: "report_reason", Value: strconv.Itoa(int(about.DeadReason))}
		report.Properties = append(report.Properties, reason)
	}
	if len(about.CorrelID) > 0 {
		original := wire.Property{Name: "report_correl_id", Value: selector.IDText(about.CorrelID)}
		report.Properties = append(report.Properties, original)
	}
	report.Body = fmt.Appendf(nil, "message %x %s", about.ID[:], outcome)
	if asked := wire.DecodeHeader(about.Header); asked.ReportOptions != 0 {
		reshape(report, &header, about, &asked, event)
	}
	report.Header = header.Encode()
	set.host.Originate(report)
	return report
}

// reportedData is how much of a body an MQI program may have back.
const reportedData = 100

// reshape makes a report what an MQI program expects, which has no properties and no words.
func reshape(report *wire.Message, header *wire.Header, about *wire.Message, asked *wire.Header, event wire.Reports) {
	if len(asked.OwnID) > 0 {
		report.CorrelID = slices.Clone(asked.OwnID)
	}
	if asked.ReportOptions&wire.PassID != 0 {
		header.OwnID = report.CorrelID
	}
	if asked.ReportOptions&wire.PassCorrelID != 0 {
		report.CorrelID = slices.Clone(about.CorrelID)
	}
	header.Format = asked.Format
	header.CCSID = asked.CCSID
	header.Encoding = asked.Encoding
	report.Properties = nil
	report.Body = nil
	if asked.ReportOptions.WithData(event) {
		report.Body = slices.Clone(about.Body[:min(len(about.Body), reportedData)])
	}
}
