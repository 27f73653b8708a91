package authn

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/qmgr/engine"
)

func TestPassesExpireAndOneUserCrowdsOutOnlyItself(t *testing.T) {
	var p tokens
	start := time.Now()
	valid := func(secret string, after time.Duration) bool {
		_, valid := p.find(secret, start.Add(after))
		return valid
	}
	bobs, _ := p.issue(engine.Caller{User: "bob"}, start, time.Hour)
	var anns []string
	for i := range time.Duration(maxTokensEach + 1) {
		secret, _ := p.issue(engine.Caller{User: "ann"}, start.Add(1+i), time.Hour)
		anns = append(anns, secret)
	}
	require.False(t, valid(anns[0], time.Minute))
	require.True(t, valid(anns[1], time.Minute))
	require.True(t, valid(bobs, time.Hour-1))
	require.False(t, valid(bobs, time.Hour))
	p.issue(engine.Caller{User: "bob"}, start.Add(2*time.Hour), time.Hour)
	require.Len(t, p.byDigest, 1)
}
