package command

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
	"github.com/bargemq/barge/qmgr/internal/define"
	"github.com/bargemq/barge/qmgr/internal/estate"
	"github.com/bargemq/barge/qmgr/internal/store"
)

// An errand is a command that head office has a site run. Each end checks the privilege that it needs:
// head office that of its caller, and the site that of head office.

// notErrands says why some commands are not.
var notErrands = map[admin.Verb]string{
	admin.Stop:        "nobody could start it again from here",
	admin.Join:        "it could take the site away from this manager",
	admin.Backup:      "a backup is too large: run it at the site, and send the file with `barge put --attach`",
	admin.ConsoleLink: "a link signs in a user of the site's own machine",
	admin.RunAtSite:   "a site's own sites take commands only from it",
	admin.OrderSites:  "a site's own sites take commands only from it",
}

// orderable are the commands that can wait. Those that are true take more than one commit.
var orderable = map[admin.Verb]bool{
	admin.DefineQueue: false, admin.AlterQueue: false, admin.DeleteQueue: true, admin.ClearQueue: true,
	admin.DefineSubscription: false, admin.AlterSubscription: false, admin.DeleteSubscription: true,
	admin.ClearSubscription: true, admin.ClearRetained: true,
	admin.DefineChannel: false, admin.AlterChannel: false, admin.DeleteChannel: false,
	admin.StartChannel: false, admin.StopChannel: false, admin.RestartChannel: false, admin.ResolveChannel: true,
	admin.DefineListener: false, admin.AlterListener: false, admin.DeleteListener: false,
	admin.DefineProcess: false, admin.AlterProcess: false, admin.DeleteProcess: false,
	admin.DefineUser: false, admin.AlterUser: false, admin.DeleteUser: false,
	admin.DefineGroup: false, admin.AlterGroup: false, admin.DeleteGroup: false,
	admin.Grant: false, admin.Revoke: false, admin.Apply: false, admin.Reload: false, admin.RotateKey: true,
}

func checkErrand(verb admin.Verb) error {
	if why, refused := notErrands[verb]; refused {
		return wire.Errorf(wire.BadOption, "%s cannot be run at a site, because %s", verb, why)
	}
	return nil
}

// onlyLooks is false for a verb that this manager does not know.
func onlyLooks(verb admin.Verb) bool {
	return commands[verb].needs == config.Display && verb != admin.MQSC
}

// asErrand takes the call's inner command, and any pieces before it.
func (c call) asErrand() (*estate.Errand, error) {
	text := c.text
	c.text = nil
	if c.Inner == nil {
		return nil, wire.Errorf(wire.ProtocolError, "the command for the sites is missing")
	}
	errand := &estate.Errand{By: c.Caller.User, Request: *c.Inner, Text: text, Changes: !onlyLooks(c.Inner.Verb)}
	return errand, checkErrand(c.Inner.Verb)
}

// errandPatience is how long a site may take, if the caller waits so long.
const errandPatience = time.Hour

func (c call) runAtSite() error {
	errand, err := c.asErrand()
	if err != nil {
		return err
	}
	if errand.Changes {
		c.permit.needs = config.Unlimited
	}
	if err := c.ifAuthorised(c.checkOneSite); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Life, errandPatience)
	defer cancel()
	var items []json.RawMessage
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		items, err = c.Estate.Run(ctx, c.Name, errand)
	}()
	wire.AwaitUnlessHungUp(ctx, c.Socket, answered)
	cancel()
	<-answered
	if errand.Changes && !c.Inner.DryRun && (err == nil || wire.ReasonOf(err) == wire.OutcomeUnknown) {
		c.audit(fmt.Sprintf("sent %.64s %.64q to site %s", c.Inner.Verb, c.Inner.Name, c.Name))
	}
	if slices.ContainsFunc(items, func(item json.RawMessage) bool { return len(item) > wire.MaxInline }) {
		return wire.Errorf(wire.TooLong, "the answer from %s is too long", c.Name)
	}
	return cmp.Or(reply(c, items...), err)
}

func (c call) orderSites() (admin.Changed, error) {
	errand, err := c.asErrand()
	if err != nil {
		return admin.Changed{}, err
	}
	if _, can := orderable[c.Inner.Verb]; !can || c.Inner.DryRun {
		return admin.Changed{}, wire.Errorf(wire.BadOption,
			"only a change to definitions, or to a channel's state, can wait for a site: leave out --later")
	}
	var o admin.Order
	err = c.ifAuthorised(func() (err error) {
		o, err = c.Estate.Order(c.Name, c.Words, *errand)
		return err
	})
	return define.Changed(fmt.Sprintf("order %d is kept for %s: see `barge site orders %[1]d`",
		o.Number, countSites(o.Waiting))), err
}

func (c call) orderNumber() (uint64, error) {
	number, err := strconv.ParseUint(c.Name, 10, 64)
	if err != nil {
		return 0, wire.Errorf(wire.BadName, "%.64q is not an order's number: see `barge site orders`", c.Name)
	}
	return number, nil
}

func (c call) listOrders() (all []admin.Order, err error) {
	err = c.ifAuthorised(func() error {
		if c.Name == "" {
			all = c.Estate.Orders()
			return nil
		}
		number, err := c.orderNumber()
		if err != nil {
			return err
		}
		o, err := c.Estate.OrderWithOutcomes(number)
		all = []admin.Order{o}
		return err
	})
	return all, err
}

func (c call) cancelOrder() (admin.Changed, error) {
	number, err := c.orderNumber()
	if err != nil {
		return admin.Changed{}, err
	}
	var o admin.Order
	err = c.ifAuthorised(func() (err error) {
		o, err = c.Estate.CancelOrder(number)
		return err
	})
	change := fmt.Sprintf("cancelled order %d, which was waiting for %s", number, countSites(o.Waiting))
	return define.Changed(change), err
}

// RunErrand implements estate.Host.
func (h *Handler) RunErrand(ctx context.Context, errand *estate.Errand) ([]json.RawMessage, error) {
	if err := checkErrand(errand.Request.Verb); err != nil {
		return nil, err
	}
	answer := new(gatheredAnswer)
	conn := &Conn{Life: ctx, Peer: answer, text: errand.Text, errand: errand}
	conn.Caller = engine.Caller{User: config.SiteUser(errand.From), From: errand.By + " at " + errand.From}
	var err error
	h.Driver.Lock()
	conn.Session, err = h.engine.Connect(conn.Caller, answer)
	if err == nil && orderable[errand.Request.Verb] {
		h.Estate.BeginOrder(errand)
	}
	h.Driver.DispatchAndUnlock()
	if err != nil {
		return nil, err
	}
	err = call{Handler: h, Conn: conn, Request: errand.Request}.forClient()
	h.Driver.Lock()
	defer h.Driver.DispatchAndUnlock()
	conn.Session.Close()
	return answer.items, define.AsRefusal(err)
}

// ForErrand returns nil for a command that is not one.
func (c call) ForErrand() *estate.Errand { return c.errand }

// A gatheredAnswer is the Peer of an errand, whose answer is sent whole.
type gatheredAnswer struct {
	items []json.RawMessage
	size  int
}

// maxGathered is more than can be sent, so that the answer is refused rather than cut short.
const maxGathered = 16 << 20

func (a *gatheredAnswer) Send(f wire.Frame, _ store.Index) {
	if item, is := f.(*wire.Item); is && a.size < maxGathered {
		a.items = append(a.items, slices.Clone(item.JSON))
		a.size += len(item.JSON)
	}
}

func (a *gatheredAnswer) Congested() bool                 { return false }
func (a *gatheredAnswer) AwaitRoom(context.Context) error { return nil }
