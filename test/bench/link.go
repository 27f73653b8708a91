package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

// siteToSite times a backlog from its first arrival at a second server until
// the first holds none of it. Making the link is not timed.
func siteToSite(f *fleet, driver string, row stat.Row) error {
	var upstream *Site
	servers, err := f.replace(products[driver],
		func(s *Site) { s.Forwards, upstream = true, s },
		func(s *Site) { s.Upstream = upstream })
	if err != nil {
		return err
	}
	near, far := servers[0], servers[1]
	l, err := near.freshLoad(kiB)
	if err != nil {
		return err
	}
	total := cmp.Or(*backlog, near.product.backlog)
	if err := errors.Join(l.fill(total), flushDisk()); err != nil {
		return err
	}
	if err := far.Driver.(Linker).Link(l.queue); err != nil {
		return err
	}
	var early int // they arrived before the clock started
	if err := until(f.ctx, func() (err error) {
		if early, err = far.Depth(l.queue); err == nil && early == 0 {
			return errors.New("nothing has arrived at the second site")
		}
		return err
	}); err != nil {
		return err
	}
	start, timed := time.Now(), float64(total-early)
	if early > total*3/4 {
		return fmt.Errorf("%d of %d messages arrived before they could be timed: raise -backlog", early, total)
	}
	if err := awaitDepth(far, l.queue, int64(total)); err != nil {
		return err
	}
	arrived := time.Since(start)
	if err := awaitDepth(near, l.queue, 0); err != nil {
		return err
	}
	row.Add(stat.Rate, timed/time.Since(start).Seconds())
	row.Add("arrived/s", timed/arrived.Seconds())
	l.driver = far.Driver
	if _, err := l.drain(); err != nil {
		return err
	}
	return probeDisk(far.site, row)
}
