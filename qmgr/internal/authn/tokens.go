package authn

import (
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/bargemq/barge/qmgr/engine"
)

// maxTokensEach is for each user, so that nobody can crowd out another.
const maxTokensEach = 32

// tokens are secrets that stand for callers. The zero value is ready, and safe for concurrent use.
type tokens struct {
	mu sync.Mutex
	// byDigest does not contain the secrets, so the time that a lookup takes tells nothing of them.
	byDigest map[[sha256.Size]byte]token
}

type token struct {
	caller  engine.Caller
	expires time.Time
}

// issue drops the user's oldest token, if it has too many.
func (t *tokens) issue(caller engine.Caller, now time.Time, lifetime time.Duration) (secret string, expires time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byDigest == nil {
		t.byDigest = map[[sha256.Size]byte]token{}
	}
	var oldest [sha256.Size]byte
	count := 0
	for digest, other := range t.byDigest {
		switch {
		case !now.Before(other.expires):
			delete(t.byDigest, digest)
		case other.caller.User == caller.User:
			count++
			if count == 1 || other.expires.Before(t.byDigest[oldest].expires) {
				oldest = digest
			}
		}
	}
	if count >= maxTokensEach {
		delete(t.byDigest, oldest)
	}
	secret = rand.Text()
	expires = now.Add(lifetime)
	t.byDigest[sha256.Sum256([]byte(secret))] = token{caller, expires}
	return secret, expires
}

func (t *tokens) find(secret string, now time.Time) (engine.Caller, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byDigest[sha256.Sum256([]byte(secret))].callerAt(now)
}

// take is find, and ends the token.
func (t *tokens) take(secret string, now time.Time) (engine.Caller, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	digest := sha256.Sum256([]byte(secret))
	defer delete(t.byDigest, digest)
	return t.byDigest[digest].callerAt(now)
}

func (t token) callerAt(now time.Time) (engine.Caller, bool) {
	if !now.Before(t.expires) {
		return engine.Caller{}, false
	}
	return t.caller, true
}
