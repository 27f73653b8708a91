package authn

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/backoff"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/wire"
)

// After its free failures, a source must wait before each try, for a time that doubles.
const (
	freeForOneUser = 5
	freeInAll      = 25
	firstLockout   = time.Second
	longestLockout = 5 * time.Minute
	forgiveAfter   = 30 * time.Minute

	maxRemembered = 65_536
)

// passwords checks one at a time, so that guessing can have only one core.
type passwords struct {
	turn chan struct{}
	// decoy makes a user that has no password cost as much as one that has.
	decoy func() string

	mu       sync.Mutex
	salt     string
	good     map[[sha256.Size]byte]bool // spares those who connect often the slow hash
	failures map[attempt]failures
}

// An attempt's user is empty for the count of all that its source has tried.
type attempt struct{ source, user string }

type failures struct {
	count int
	last  time.Time
}

func newPasswords() *passwords {
	return &passwords{
		turn: make(chan struct{}, 1),
		decoy: sync.OnceValue(func() string {
			hash, _ := config.HashPassword(rand.Text())
			return hash
		}),
		salt:     rand.Text(),
		good:     map[[sha256.Size]byte]bool{},
		failures: map[attempt]failures{},
	}
}

func (p *passwords) check(ctx context.Context, from, user, hash, password string) error {
	try := attempt{control.Source(from), "user " + user[:min(len(user), 255)]}
	digest := sha256.Sum256([]byte(p.salt + hash + "\x00" + password))
	known, err := p.consult(try, digest)
	if known || err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, wire.GreetingTimeout)
	defer cancel()
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return wire.Errorf(wire.Unavailable, "the manager is busy checking other passwords: try again")
	}
	known, err = p.consult(try, digest) // others have had their turn meanwhile
	if known || err != nil {
		return err
	}
	if hash == "" {
		hash = p.decoy()
	}
	return p.record(try, digest, config.PasswordMatches(hash, password))
}

// consult refuses even the right password during a lockout, or guessing could go on.
func (p *passwords) consult(try attempt, digest [sha256.Size]byte) (known bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wait := max(p.failures[try].wait(freeForOneUser), p.failures[attempt{source: try.source}].wait(freeInAll))
	if wait > 0 {
		return false, wire.Errorf(wire.NotAuthorised, "too many wrong passwords have come from %s: try again in %s",
			try.source, wait.Truncate(time.Second)+time.Second)
	}
	return p.good[digest], nil
}

func (f failures) wait(free int) time.Duration {
	if f.count < free {
		return 0
	}
	return time.Until(f.last.Add(backoff.Nth(f.count-free, firstLockout, longestLockout)))
}

func (p *passwords) record(try attempt, digest [sha256.Size]byte, right bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.good)+len(p.failures) >= maxRemembered { // which takes hours of hashing
		clear(p.good)
		clear(p.failures)
	}
	if right {
		p.good[digest] = true
		delete(p.failures, try)
		return nil
	}
	counted := []attempt{try, {source: try.source}}
	// One stale password must not lock out all who share an address.
	if p.failures[try].count >= freeForOneUser {
		counted = counted[:1]
	}
	for _, key := range counted {
		f := p.failures[key]
		if time.Since(f.last) > forgiveAfter {
			f.count = 0
		}
		p.failures[key] = failures{f.count + 1, time.Now()}
	}
	return wire.Errorf(wire.NotAuthorised,
		"the user or the password is wrong: check both, or have an administrator run `barge user password`")
}
