package main

import (
	"math/rand/v2"
	"slices"
)

// A volley is faults that strike different sites at about the same time.
type volley struct {
	atSingles []*fault
	atGroup   *fault // or nil
}

// plan deals the faults into volleys, in an order that only the seed decides.
func (c *campaign) plan() []volley {
	volleys := c.planForSingles()
	if c.group == nil {
		return volleys
	}
	var faults []*fault
	for i, k := range groupKinds {
		faults = append(faults, c.faultsOf(k, *c.counts[len(kinds)+i])...)
	}
	shuffle(c.random, faults)
	for len(volleys) < len(faults) {
		volleys = append(volleys, volley{})
	}
	for i, f := range faults {
		volleys[i].atGroup = f
	}
	shuffle(c.random, volleys)
	return volleys
}

func (c *campaign) planForSingles() (volleys []volley) {
	sites := len(c.singles)
	var quick []*fault
	for i, k := range kinds {
		faults := c.faultsOf(k, *c.counts[i])
		if !k.slow {
			quick = append(quick, faults...)
			continue
		}
		for together := range slices.Chunk(faults, sites) {
			volleys = append(volleys, volley{atSingles: together})
		}
	}
	shuffle(c.random, quick)
	for len(quick) > 0 {
		n := min(len(quick), 1+c.random.IntN(sites+1), sites)
		volleys = append(volleys, volley{atSingles: quick[:n]})
		quick = quick[n:]
	}
	shuffle(c.random, volleys)
	return volleys
}

func (c *campaign) faultsOf(k kind, count uint) (faults []*fault) {
	for turn := range int(count) {
		random := rand.New(rand.NewPCG(c.random.Uint64(), 0))
		faults = append(faults, &fault{kind: k, turn: turn, random: random, traffic: c.traffic})
	}
	return faults
}

func shuffle[T any](random *rand.Rand, all []T) {
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
}
