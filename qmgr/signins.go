package qmgr

import (
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
)

const (
	codeLifetime    = 5 * time.Minute
	sessionLifetime = 12 * time.Hour
	// maxPassesEach is for each user, so that nobody can crowd out another.
	maxPassesEach = 32
)

// signIns are the console's. They are kept only in memory, and end with qmgr.
type signIns struct{ codes, sessions passes }

// resume returns the caller whose session a token is, and a test that it still is.
func (s *signIns) resume(token, from string) (engine.Caller, func(*config.Catalog) bool, error) {
	caller, valid := s.sessions.find(token, time.Now())
	if caller.From = from; !valid {
		return caller, nil, wire.Errorf(wire.NotAuthorised, "the console session has ended: sign in again")
	}
	lapsed := caller.Lapsed // as when the password that opened it changes
	return caller, func(c *config.Catalog) bool {
		_, valid := s.sessions.find(token, time.Now())
		return valid && (lapsed == nil || lapsed(c) == nil)
	}, nil
}

// passes are secrets that stand for callers. The zero value is ready, and safe for concurrent use.
type passes struct {
	mu sync.Mutex
	// byDigest does not hold the secrets, so the time that a lookup takes tells nothing of them.
	byDigest map[[sha256.Size]byte]pass
}

type pass struct {
	caller  engine.Caller
	expires time.Time
}

// issue drops the user's oldest pass, if it has too many.
func (p *passes) issue(caller engine.Caller, now time.Time, lifetime time.Duration) (secret string, expires time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byDigest == nil {
		p.byDigest = map[[sha256.Size]byte]pass{}
	}
	var oldest [sha256.Size]byte
	held := 0
	for digest, other := range p.byDigest {
		if !now.Before(other.expires) {
			delete(p.byDigest, digest)
		} else if other.caller.User == caller.User {
			if held++; held == 1 || other.expires.Before(p.byDigest[oldest].expires) {
				oldest = digest
			}
		}
	}
	if held >= maxPassesEach {
		delete(p.byDigest, oldest)
	}
	secret, expires = rand.Text(), now.Add(lifetime)
	p.byDigest[sha256.Sum256([]byte(secret))] = pass{caller, expires}
	return secret, expires
}

func (p *passes) find(secret string, now time.Time) (engine.Caller, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byDigest[sha256.Sum256([]byte(secret))].at(now)
}

// take is find, and ends the pass.
func (p *passes) take(secret string, now time.Time) (engine.Caller, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	digest := sha256.Sum256([]byte(secret))
	defer delete(p.byDigest, digest)
	return p.byDigest[digest].at(now)
}

func (p pass) at(now time.Time) (engine.Caller, bool) {
	if !now.Before(p.expires) {
		return engine.Caller{}, false
	}
	return p.caller, true
}
