package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/listing"
	"github.com/bargemq/barge/cmd/barge/internal/prompt"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

func (a *app) userCommand() *cobra.Command {
	return newParent("user", "List, show, define, alter or delete users, or set their passwords",
		listCommand(a, "List the users", admin.ListUsers, listing.Users),
		showCommand[admin.UserStatus](a, "Show a user's definition", admin.ShowUser),
		settingsCommand[config.User](a, "define", "Define a user", admin.DefineUser),
		settingsCommand[config.User](a, "alter", "Change a user's definition", admin.AlterUser),
		a.namingCommand("delete", "Delete a user, with its grants and memberships", admin.DeleteUser),
		a.passwordCommand())
}

func (a *app) passwordCommand() *cobra.Command {
	command := newCommand("password NAME", "Set a user's password, from the terminal or standard input")
	none := command.Flags().Bool("none", false, "take the password away")
	return a.setRun(command, func(args []string) (err error) {
		hash := ""
		if !*none {
			hash, err = prompt.NewPasswordHash(args[0])
			if err != nil {
				return err
			}
		}
		return a.change(admin.Request{Verb: admin.AlterUser, Name: args[0], Password: &hash})
	})
}

func (a *app) groupCommand() *cobra.Command {
	return newParent("group", "List, show, define, alter or delete groups of users",
		listCommand(a, "List the groups", admin.ListGroups, listing.Groups),
		showCommand[config.Group](a, "Show a group's definition", admin.ShowGroup),
		settingsCommand[config.Group](a, "define", "Define a group", admin.DefineGroup),
		settingsCommand[config.Group](a, "alter", "Change a group's members", admin.AlterGroup),
		a.namingCommand("delete", "Delete a group, with its grants", admin.DeleteGroup))
}

func (a *app) grantCommand() *cobra.Command {
	var level, queue string
	command := newCommand("grant [WHO] [ADDRESS] [PRIVILEGES...]",
		"Give privileges or, with no arguments, list the grants")
	command.Long = `Give privileges to a user, a group or ANONYMOUS, on an address that may end in *.
They are deliver, fetch, browse, getprop, setprop, getsec and setsec, or all.
On the topics of an address such as 'topic=prices/#', deliver is to publish and fetch is to subscribe.`
	command.Example = "  barge grant till1 ORDERS deliver,browse\n  barge grant ops --admin display"
	command.Flags().StringVar(&level, "admin", "", "make WHO an administrator: `unlimited`, or display")
	command.Flags().StringVar(&queue, "queue", "", "list only the grants that cover this `address`")
	return a.setRun(command, func(args []string) error {
		switch {
		case len(args) == 0 && level == "":
			return list(a, admin.Request{Verb: admin.ListGrants, Name: queue}, listing.Grants)
		case len(args) == 1 && level != "" && queue == "":
			return a.change(admin.Request{Verb: admin.Grant, Who: args[0], Privileges: parsePrivileges(level)})
		case len(args) > 2 && level == "" && queue == "" && args[1] != "":
			privileges := parsePrivileges(args[2:]...)
			return a.change(admin.Request{Verb: admin.Grant, Who: args[0], Name: args[1], Privileges: privileges})
		}
		return exit.Usagef("write `barge grant WHO ADDRESS PRIVILEGES`, or `barge grant WHO --admin unlimited`")
	})
}

func (a *app) revokeCommand() *cobra.Command {
	var asAdmin bool
	var siteName string
	command := newCommand("revoke [WHO] [ADDRESS] [PRIVILEGES...]", "Take privileges away, or shut a joined site out")
	flags := command.Flags()
	flags.BoolVar(&asAdmin, "admin", false, "WHO is no longer an administrator")
	flags.StringVar(&siteName, "site", "", "refuse the key of the site with this `name`; its messages are kept")
	return a.setRun(command, func(args []string) error {
		switch {
		case len(args) == 0 && siteName != "" && !asAdmin:
			return a.change(admin.Request{Verb: admin.RevokeSite, Name: siteName})
		case len(args) == 1 && siteName == "" && asAdmin:
			return a.change(admin.Request{Verb: admin.Revoke, Who: args[0]})
		case len(args) > 1 && siteName == "" && !asAdmin && args[1] != "":
			privileges := parsePrivileges(args[2:]...)
			return a.change(admin.Request{Verb: admin.Revoke, Who: args[0], Name: args[1], Privileges: privileges})
		}
		return exit.Usagef("write `barge revoke WHO ADDRESS [PRIVILEGES]`, " +
			"`barge revoke WHO --admin` or `barge revoke --site NAME`")
	})
}

// parsePrivileges splits its arguments at commas, plus signs and spaces.
func parsePrivileges(args ...string) []config.Privilege {
	isSeparator := func(r rune) bool { return strings.ContainsRune(",+ ", r) }
	var privileges []config.Privilege
	for word := range strings.FieldsFuncSeq(strings.Join(args, ","), isSeparator) {
		privileges = append(privileges, config.Privilege(strings.ToLower(word)))
	}
	return privileges
}
