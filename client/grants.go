package client

import (
	"context"
	"errors"
)

// A Privilege is a right on a queue.
type Privilege string

// The privileges.
const (
	MayDeliver Privilege = "deliver"
	MayFetch   Privilege = "fetch"
	MayBrowse  Privilege = "browse"
	MayGetProp Privilege = "getprop"
	MaySetProp Privilege = "setprop"
	MayGetSec  Privilege = "getsec"
	MaySetSec  Privilege = "setsec"
)

// A Grant is what a user, a group or ANONYMOUS may do.
type Grant struct {
	Who string `json:"who"`
	// Queue is what the grant names: the queue, its model, or a pattern that ends in *.
	Queue      string      `json:"queue"`
	Privileges []Privilege `json:"privileges"`
}

var errNoQueue = &Error{Reason: 2152, Text: "the queue's name is missing"}

// Grants returns those that cover a queue. It needs the getsec privilege.
func (c *Conn) Grants(ctx context.Context, queue string) ([]Grant, error) {
	if queue == "" {
		return nil, errNoQueue
	}
	return command[Grant](ctx, c, adminRequest{Verb: "grant.list", Name: clipAddress(queue)})
}

// Grant adds privileges on a queue. It needs the setsec privilege.
func (c *Conn) Grant(ctx context.Context, queue, who string, privileges ...Privilege) error {
	return c.editGrant(ctx, "grant.add", queue, who, privileges)
}

// Revoke takes privileges out of the grant that names just this queue or, given
// none, removes it. It needs the setsec privilege.
func (c *Conn) Revoke(ctx context.Context, queue, who string, privileges ...Privilege) error {
	if err := c.editGrant(ctx, "grant.remove", queue, who, privileges); !errors.Is(err, errNoGrant) {
		return err
	}
	return nil
}

var errNoGrant = &Error{Reason: 9016}

func (c *Conn) editGrant(ctx context.Context, verb, queue, who string, privileges []Privilege) error {
	if queue == "" {
		return errNoQueue
	}
	_, err := command[struct{}](ctx, c, adminRequest{Verb: verb, Name: clipAddress(queue), Who: clipAddress(who), Privileges: privileges})
	return err
}
