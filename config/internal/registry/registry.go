// Package registry reads and writes the registry format: USER, GROUP, QUEUE and ADMIN directives.
// It knows the syntax and the format's own limits. Package config says what a directive does to a catalog.
package registry

import (
	"github.com/bargemq/barge/config/internal/authority"
	"github.com/bargemq/barge/config/internal/textpos"
)

// The format's own limits.
const (
	MaxName  = 32
	MaxLogin = 20
	// NoLimit is the default MAXDEPTH and MAXMSGL.
	NoLimit = -1
)

// A File is the content of a registry file. Users are known in it by their login ids, not by the file's names for them.
type File struct {
	Users      []User
	Groups     []Group
	Directives []Directive
}

// A User is a USER directive.
type User struct {
	At    textpos.Position
	Login string
}

// A Group is a GROUP directive.
type Group struct {
	At      textpos.Position
	Name    string
	Members []string
}

// A Directive is a QUEUE, or what an ADMIN gives to one grantee.
type Directive struct {
	At      textpos.Position
	Queue   *Queue // nil for an ADMIN
	Grants  []Grant
	Replace Replacement
}

// A Queue is the name and the options of a QUEUE directive.
type Queue struct {
	Name       string // with its collection, if it has one
	Persistent bool
	Notice     bool
	MaxDepth   int64
	MaxLength  int64
	// MaxLengthAt is where MAXMSGL's value stands.
	MaxLengthAt textpos.Position
}

// A Grant is one item of a PRIVILEGES option.
type Grant struct {
	At         textpos.Position
	Who        string
	Privileges []authority.Privilege
}

// A Replacement is what a directive does to something that exists.
type Replacement string

// The values of REPLACE.
const (
	ReplaceNo     Replacement = "no"
	ReplaceYes    Replacement = "yes"
	ReplacePrompt Replacement = "prompt"
)
