package main

import (
	"github.com/spf13/cobra"

	"github.com/bargemq/barge/cmd/barge/internal/listing"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

func (a *app) subscriptionCommand() *cobra.Command {
	return newParent("subscription", "List, show, define, alter, clear or delete subscriptions to topics",
		listCommand(a, "List the subscriptions", admin.ListSubscriptions, listing.Subscriptions),
		showCommand[admin.SubscriptionStatus](a, "Show a subscription's definition and state", admin.ShowSubscription),
		settingsCommand[config.Subscription](a, "define", "Define a durable subscription", admin.DefineSubscription),
		settingsCommand[config.Subscription](a, "alter", "Change a subscription's definition", admin.AlterSubscription),
		a.namingCommand("clear", "Delete the messages that a subscription holds", admin.ClearSubscription),
		a.deleteCommand("Delete an empty subscription", admin.DeleteSubscription))
}

func (a *app) topicCommand() *cobra.Command {
	listRetained := func(args []string) error {
		request := admin.Request{Verb: admin.ListRetained, Name: "#"}
		if len(args) > 0 {
			request.Name = args[0]
		}
		return list(a, request, listing.Retained)
	}
	clearRetained := func(args []string) error {
		return a.change(admin.Request{Verb: admin.ClearRetained, Name: args[0]})
	}
	return newParent("topic", "List or clear the retained messages of topics",
		a.setRun(newCommand("list [PATTERN]", "List the topics that have a retained message"), listRetained),
		a.setRun(newCommand("clear PATTERN", "Delete the retained messages of some topics"), clearRetained))
}
