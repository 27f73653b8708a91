package main

import (
	"cmp"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
)

func (a *app) userCommand() *cobra.Command {
	var none bool
	password := a.command("password NAME", "Set a user's password, from the terminal or standard input", func(args []string) (err error) {
		request := admin.Request{Verb: admin.AlterUser, Name: args[0], Password: new(string)}
		if !none {
			*request.Password, err = newPassword(args[0])
		}
		if err != nil {
			return err
		}
		return a.change(request)
	})
	password.Flags().BoolVar(&none, "none", false, "take the password away")
	return family("user", "List, show, define, alter or delete users, or set their passwords",
		listCommand(a, "List the users", admin.ListUsers, userTable),
		showCommand[admin.UserStatus](a, "Show a user's definition", admin.ShowUser),
		settingsCommand[config.User](a, "define NAME", "Define a user", admin.DefineUser),
		settingsCommand[config.User](a, "alter NAME", "Change a user's definition", admin.AlterUser),
		a.namingCommand("delete", "Delete a user, with its grants and memberships", admin.DeleteUser),
		password)
}

// newPassword returns a hash, so that the password itself goes nowhere.
func newPassword(user string) (hash string, err error) {
	var password, again string
	if onTerminal() {
		if password, err = askSecret("new password for " + user); err == nil {
			again, err = askSecret("the same again")
		}
		if err == nil && again != password {
			err = errors.New("the two differ, so nothing has changed: try again")
		}
	} else {
		password, err = config.DecodePassword(os.Stdin, "standard input")
	}
	if err != nil {
		return "", err
	}
	return config.HashPassword(password)
}

func userTable(users []admin.UserStatus) table {
	t := table{{"NAME", "PASSWORD", "CERTIFICATES", "DESCRIPTION"}}
	for _, u := range users {
		t.add(u.Name, yesOrNo(u.HasPassword), orDash(len(u.Certificates)), u.Description)
	}
	return t
}

func (a *app) groupCommand() *cobra.Command {
	return family("group", "List, show, define, alter or delete groups of users",
		listCommand(a, "List the groups", admin.ListGroups, func(groups []config.Group) table {
			t := table{{"NAME", "MEMBERS"}}
			for _, g := range groups {
				t.add(g.Name, strings.Join(g.Members, ", "))
			}
			return t
		}),
		showCommand[config.Group](a, "Show a group's definition", admin.ShowGroup),
		settingsCommand[config.Group](a, "define NAME", "Define a group", admin.DefineGroup),
		settingsCommand[config.Group](a, "alter NAME", "Change a group's members", admin.AlterGroup),
		a.namingCommand("delete", "Delete a group, with its grants", admin.DeleteGroup))
}

func privilegesIn(words ...string) (privileges []config.Privilege) {
	for word := range strings.FieldsFuncSeq(strings.Join(words, ","), func(r rune) bool { return strings.ContainsRune(",+ ", r) }) {
		privileges = append(privileges, config.Privilege(strings.ToLower(word)))
	}
	return privileges
}

func (a *app) grantCommand() *cobra.Command {
	var level, queue string
	command := a.command("grant [WHO] [ADDRESS] [PRIVILEGES...]", "Give privileges or, with no arguments, list the grants", func(args []string) error {
		switch {
		case len(args) == 0 && level == "":
			return list(a, admin.Request{Verb: admin.ListGrants, Name: queue}, grantTable)
		case len(args) == 1 && level != "" && queue == "":
			return a.change(admin.Request{Verb: admin.Grant, Who: args[0], Privileges: privilegesIn(level)})
		case len(args) > 2 && level == "" && queue == "" && args[1] != "":
			return a.change(admin.Request{Verb: admin.Grant, Who: args[0], Name: args[1], Privileges: privilegesIn(args[2:]...)})
		}
		return usageErrorf("write `barge grant WHO ADDRESS PRIVILEGES`, or `barge grant WHO --admin unlimited`")
	})
	command.Long = `Give privileges to a user, a group or ANONYMOUS, on an address that may end in *.
They are deliver, fetch, browse, getprop, setprop, getsec and setsec, or all.`
	command.Example = "  barge grant till1 ORDERS deliver,browse\n  barge grant ops --admin display"
	command.Flags().StringVar(&level, "admin", "", "make WHO an administrator: `unlimited`, or display")
	command.Flags().StringVar(&queue, "queue", "", "list only the grants that cover this `address`")
	return command
}

func grantTable(grants []config.Grant) table {
	t := table{{"WHO", "ON", "PRIVILEGES", "SOURCE"}}
	for _, g := range grants {
		t.add(g.Who, cmp.Or(string(g.Queue), "the manager"), config.JoinPrivileges(g.Privileges), string(g.Source))
	}
	return t
}

func (a *app) revokeCommand() *cobra.Command {
	var asAdmin bool
	var site string
	command := a.command("revoke [WHO] [ADDRESS] [PRIVILEGES...]", "Take privileges away, or shut a joined site out", func(args []string) error {
		switch {
		case len(args) == 0 && site != "" && !asAdmin:
			return a.change(admin.Request{Verb: admin.RevokeSite, Name: site})
		case len(args) == 1 && site == "" && asAdmin:
			return a.change(admin.Request{Verb: admin.Revoke, Who: args[0]})
		case len(args) > 1 && site == "" && !asAdmin && args[1] != "":
			return a.change(admin.Request{Verb: admin.Revoke, Who: args[0], Name: args[1], Privileges: privilegesIn(args[2:]...)})
		}
		return usageErrorf("write `barge revoke WHO ADDRESS [PRIVILEGES]`, `barge revoke WHO --admin` or `barge revoke --site NAME`")
	})
	command.Flags().BoolVar(&asAdmin, "admin", false, "WHO is no longer an administrator")
	command.Flags().StringVar(&site, "site", "", "refuse the key of the site with this `name`; its messages are kept")
	return command
}
