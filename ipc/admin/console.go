package admin

import (
	"time"

	"github.com/bargemq/barge/config"
)

// Identity is who the manager takes a caller to be.
type Identity struct {
	Manager string           `json:"manager"`
	User    string           `json:"user"`            // empty for nobody
	Admin   config.Privilege `json:"admin,omitempty"` // display or unlimited
}

// A SignInCode opens one console session, as the system user who asked for it.
type SignInCode struct {
	Code    string    `json:"code"`
	User    string    `json:"user"`
	Expires time.Time `json:"expires"`
	// Listeners are those that speak HTTP, with only what it takes to reach them.
	Listeners []WebAddress `json:"listeners"`
}

// A WebAddress is where a listener serves the console.
type WebAddress struct {
	Listener string   `json:"listener"`
	Address  string   `json:"address"`
	Hosts    []string `json:"hosts,omitempty"`
	TLS      bool     `json:"tls"`
}

// A SignIn is what a listener's caller has shown, to open or close a session.
type SignIn struct {
	Code     string `json:"code,omitempty"`
	User     string `json:"user,omitempty"`
	Password string `json:"password,omitempty"`
	Token    string `json:"token,omitempty"` // of the session to close
	From     string `json:"from"`
	TLS      bool   `json:"tls,omitempty"`
}

// A Session lets whoever has its token act as its user, through a listener.
type Session struct {
	Token   string    `json:"token"`
	User    string    `json:"user"`
	Expires time.Time `json:"expires"`
}
