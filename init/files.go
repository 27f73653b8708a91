// Package initfiles gives `barge service install` the files that the packages carry.
package initfiles

import _ "embed" // for the directives

// Unit is the systemd template unit.
//
//go:embed barge@.service
var Unit string

// AddUser is a shell script that makes the system user, unless it exists.
//
//go:embed scripts/add-user
var AddUser string
