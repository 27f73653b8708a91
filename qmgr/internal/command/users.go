package command

import (
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/qmgr/internal/define"
)

func (c call) listUsers() (all []admin.UserStatus, err error) {
	defined, err := users.list(c)
	for _, u := range defined {
		all = append(all, admin.StatusOf(u))
	}
	return all, err
}

func (c call) showUser() (admin.UserStatus, error) {
	u, err := users.find(c)
	return admin.StatusOf(u), err
}

func (c call) setPassword(d *define.Draft, u *config.User) error {
	if d.Users[u.Name].PasswordFile != u.PasswordFile {
		u.PasswordHash = ""
	}
	switch {
	case c.Password == nil:
		return nil
	case u.PasswordFile != "":
		return problemf("user %s has its password in %s: change it there, and run `barge reload`",
			u.Name, u.PasswordFile)
	case *c.Password == "":
		u.PasswordHash = ""
		return nil
	}
	u.PasswordHash = *c.Password
	return config.CheckHash(u.PasswordHash)
}

func (c call) forget(d *define.Draft) error {
	d.Forget(c.Name)
	return nil
}
