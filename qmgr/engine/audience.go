package engine

import "github.com/bargemq/barge/config"

// An audience is the sessions from which a change to the definitions may take something.
type audience struct {
	everyone bool
	grantees map[string]bool
	sessions map[*Session]bool
}

func audienceOf(p *Plan) audience {
	c, former := p.Change, p.former
	a := audience{grantees: map[string]bool{}, sessions: map[*Session]bool{}}
	admissions := len(c.Listeners.Set) + len(c.Users.Set) + len(c.Groups.Set) + len(c.Records.Set) +
		len(former.Listeners) + len(former.Users) + len(former.Groups) + len(former.Records)
	a.everyone = p.Reroutes || admissions > 0 || len(former.Subscriptions) > 0
	for _, g := range former.Grants {
		a.addGrantee(g)
	}
	for _, g := range c.Grants.Set {
		if g.Profile || g.Queue == "" { // any other new grant only gives
			a.addGrantee(g)
		}
	}
	return a
}

func (a *audience) addGrantee(g config.Grant) {
	a.grantees[g.Who] = true
	a.everyone = a.everyone || g.Queue == "" // BLOCKUSER can ask who is an administrator
}

func (a *audience) addUsersOf(queues []watchedQueue) {
	for _, q := range queues {
		for _, h := range q.handles {
			a.sessions[h.session.Session] = true
		}
		for at := q.streams.Front(); at != nil; at = at.Next() {
			a.sessions[at.Value.(*stream).session.Session] = true
		}
	}
}

func (a *audience) has(s *Session) bool {
	return a.everyone || s.channel != nil || a.sessions[s] ||
		len(a.grantees) > 0 && s.e.rights.Among(s.caller.User, s.caller.Groups, a.grantees)
}
