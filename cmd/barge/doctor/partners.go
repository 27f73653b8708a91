package doctor

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

// maxTrials is how many partners are tried at once.
const maxTrials = 64

func (e *exam) partners() {
	states := map[string]admin.ChannelState{}
	if e.Running != nil {
		for _, c := range e.Running.Channels {
			states[c.Name] = c.State
		}
	}
	dialling := slices.DeleteFunc(e.catalog.Channels.Sorted(), func(c config.Channel) bool { return c.Address == "" })
	findings := make([]Finding, len(dialling))
	var trials errgroup.Group
	trials.SetLimit(maxTrials)
	for i, c := range dialling {
		trials.Go(func() error {
			findings[i] = e.tryPartner(c, states[c.Name])
			return nil
		})
	}
	_ = trials.Wait()
	for _, f := range findings {
		e.report(f.Verdict, f.Text, f.Fix)
	}
	e.otherwiseOK("no channel dials from this end")
}

func (e *exam) tryPartner(c config.Channel, state admin.ChannelState) Finding {
	switch {
	case e.Running == nil:
		return e.knock(c)
	case state == admin.Stopped:
		return Finding{Verdict: Note, Text: fmt.Sprintf("channel %s is stopped, so %s was not tried", c.Name, c.PartnerName()), Fix: "run `barge channel start " + c.Name + "`"}
	}
	pong, err := e.Running.Ping(c.Name)
	if err != nil {
		return Finding{Verdict: Attention, Text: fmt.Sprintf("channel %s: %v", c.Name, err),
			Fix: fmt.Sprintf("run `barge doctor` at %s too, and compare `barge channel show %s` at the two ends", c.PartnerName(), c.Name)}
	}
	return Finding{Verdict: OK, Text: fmt.Sprintf("channel %s: %s at %s answered in %.2f ms", c.Name, pong.Partner, pong.Address, pong.RoundTripMS)}
}

// knock only connects: the greeting needs the channel's own process.
func (e *exam) knock(c config.Channel) Finding {
	var failures []string
	for _, address := range c.Address.List() {
		conn, err := net.DialTimeout("tcp", address, e.Patience)
		if err == nil {
			_ = conn.Close()
			return Finding{Verdict: OK, Text: fmt.Sprintf("channel %s: something listens at %s; only a running manager can tell whether it is %s", c.Name, address, c.PartnerName())}
		}
		failures = append(failures, err.Error())
	}
	return Finding{Verdict: Attention, Text: fmt.Sprintf("channel %s cannot reach %s: %s", c.Name, c.PartnerName(), strings.Join(failures, "; ")),
		Fix: fmt.Sprintf("start %s, let this host through any firewall between, or correct the channel's address", c.PartnerName())}
}
