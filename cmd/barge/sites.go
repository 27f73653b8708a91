package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
	"github.com/bargemq/barge/ipc/wire"
)

func patterns(texts []string) (all []config.Pattern) {
	for _, text := range texts {
		all = append(all, config.Pattern(text))
	}
	return all
}

func (a *app) inviteCommand() *cobra.Command {
	var site admin.Site
	var queues []string
	command := a.command("invite NAME", "Print a token with which another site can join this one", func(args []string) error {
		site.Queues = patterns(queues)
		result, err := a.makeChange(admin.Request{Verb: admin.Invite, Name: args[0], Site: site})
		if err != nil {
			return err
		}
		if err := a.report(result); err != nil || a.json {
			return err
		}
		note("give this token to `barge join` at %s within %s; until it is used, whoever has it can join", args[0], site.Lifetime)
		_, err = fmt.Println(inert(result.Token))
		return err
	})
	command.Flags().StringVar(&site.Address, "address", "", "this manager's `HOST:PORT`, as the other site is to dial it")
	command.Flags().StringSliceVar(&queues, "queues", nil, "the `addresses` here that the other site may put to")
	command.Flags().DurationVar(&site.Lifetime, "expires", 24*time.Hour, "how long the token lasts")
	_ = command.MarkFlagRequired("address") // which exists
	return command
}

func (a *app) joinCommand() *cobra.Command {
	var queues []string
	command := a.command("join [FILE]", "Join the site whose token is in FILE or on standard input", func(args []string) error {
		text, err := readToken(args)
		if err != nil {
			return err
		}
		token, err := config.ParseToken(text)
		if err == nil {
			err = a.startToJoin(token)
		}
		if err == nil {
			err = a.change(admin.Request{Verb: admin.Join, Site: admin.Site{Token: token.Text(), Queues: patterns(queues)}})
		}
		if err != nil {
			return err
		}
		return a.awaitJoined(token)
	})
	command.Long = `Join the site that printed a token with ` + "`barge invite`" + `. If no manager is running, one is started
with the name in the token. This site then dials, with mutual TLS, for messages both ways.`
	command.Flags().StringSliceVar(&queues, "queues", nil, "the `addresses` here that the other site may put to")
	return command
}

func readToken(args []string) (string, error) {
	switch {
	case len(args) > 0 && args[0] != "-":
		text, err := config.ReadText(args[0])
		if _, parseErr := config.ParseToken(args[0]); err != nil && (parseErr == nil || len(args[0]) > 100) {
			return "", usageErrorf("a token in the arguments can be seen by other users: give it on standard input, or in a file")
		}
		return text, err
	case onTerminal():
		return askSecret("token")
	}
	return config.DecodeText(os.Stdin, "standard input")
}

func (a *app) startToJoin(token config.Token) error {
	if a.server() != "" {
		return nil
	}
	if only, err := home.Only(); a.dirFlag+a.managerFlag+os.Getenv("BARGE_DIR") == "" && only == "" && err == nil {
		a.managerFlag = token.Site
	}
	if dir, err := a.dir(); err != nil || dir.Running() {
		return err
	}
	return a.start(control.Start{})
}

// awaitJoined reports how the first connections go.
func (a *app) awaitJoined(token config.Token) error {
	refused := func(c admin.ChannelStatus) bool {
		return slices.Contains([]wire.Reason{wire.NotAuthorised, wire.BadCertificate, wire.WrongPartner, wire.UnknownObject}, c.Reason)
	}
	for _, name := range []string{config.ChannelBetween(token.Site, token.Inviter), config.ChannelBetween(token.Inviter, token.Site)} {
		c, settled, err := a.awaitChannel(name, func(c admin.ChannelStatus) bool {
			return slices.Contains([]admin.ChannelState{admin.Running, admin.Paused, admin.Stopped, admin.Inactive}, c.State) || refused(c) || c.Reason == wire.ChannelHeld
		})
		switch {
		case err != nil:
			return err
		case !settled:
			return wire.Errorf(wire.Unavailable, "%s has yet to get through, and will keep trying: %s", token.Site, c.LastError)
		case refused(c):
			return errors.New(c.LastError)
		case c.Reason == wire.ChannelHeld:
			return exitError{exitAttention, fmt.Sprintf("%s has joined %s, and channel %s is held: %s", token.Site, token.Inviter, name, c.LastError)}
		}
	}
	note("%s has joined %s: put to QUEUE@%[2]s", token.Site, token.Inviter)
	return nil
}

func (a *app) keyCommand() *cobra.Command {
	return a.command("key", "Print the pin of the manager's own key, for clients and partners to trust", func([]string) error {
		key, err := askOne[admin.OwnKey](a, home.ClientSocket, admin.Request{Verb: admin.Key})
		if err != nil {
			return err
		}
		if a.json {
			return printJSON(key)
		}
		_, err = fmt.Println(inert(key.Pin))
		return err
	})
}
