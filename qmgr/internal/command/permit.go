package command

import (
	"slices"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
)

// anyone is what a command needs if it tells callers only of themselves.
const anyone config.Privilege = "anyone"

// A permit is who may make a call. Its fields are those of a command.
type permit struct {
	needs config.Privilege
	also  func(call) error
}

// Authorised implements define.Author. It is for under the lock, and its answer lasts only until that is released.
func (c call) Authorised() error {
	switch {
	case c.Session.Ended():
		return wire.Errorf(wire.ConnectionBroken, "the session has ended")
	case c.permit.needs == anyone || c.Session.Administers(c.permit.needs):
		return nil
	case c.Verb == admin.MQSC && c.permit.needs == config.Display && c.hasDisplayAuthority():
		return nil // and each of the script's commands is then checked by itself
	case c.permit.also != nil && c.Name != "" && c.errand == nil:
		return c.permit.also(c)
	}
	return c.refuse(c.permit.needs)
}

// Unlimited implements define.Author.
func (c call) Unlimited() bool { return c.Session.Administers(config.Unlimited) }

// ifAuthorised calls do under the lock, if the caller is still authorised.
func (c call) ifAuthorised(do func() error) error {
	c.Driver.Lock()
	defer c.Driver.DispatchAndUnlock()
	if err := c.Authorised(); err != nil {
		return err
	}
	return do()
}

// stillAuthorised is for between the parts of a long answer.
func (c call) stillAuthorised() error {
	return c.ifAuthorised(func() error { return nil })
}

func (c call) refuse(needs config.Privilege) error {
	if c.errand != nil {
		return c.Session.Refuse(c.Estate.NoConsent(c.errand, needs))
	}
	return c.Session.Refuse(wire.Errorf(wire.NotAuthorised,
		"only an administrator may run %s, and %s is not one with the %s privilege: "+
			"run it as root or as the directory's owner, who can run `barge grant WHO --admin %[3]s`",
		c.Verb, c.Caller, needs))
}

// granted lets in whoever has a privilege on the queue that the call names.
func granted(privilege config.Privilege) func(call) error {
	return func(c call) error { return c.Session.Authorise(c.Name, privilege) }
}

// programKeys are those that the setprop privilege covers.
var programKeys = []string{
	"delivery_mode", "max_depth", "max_length", "inhibit_put", "inhibit_get",
	"trigger", "trigger_type", "trigger_depth", "trigger_priority", "trigger_data",
}

func (c call) maySetProperties() error {
	for _, setting := range c.Settings {
		if !slices.Contains(programKeys, setting.Key) {
			return c.refuse(config.Unlimited)
		}
	}
	return c.Session.Authorise(c.Name, config.SetProp)
}
