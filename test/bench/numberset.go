package main

import "sync/atomic"

const (
	pageNumbers = 1 << 22
	maxNumbers  = 1 << 34 // hours at a million a second
)

// A numberSet is a bitmap that grows a page at a time. It is safe for concurrent
// use, and the zero value is empty.
type numberSet struct {
	pages [maxNumbers / pageNumbers]atomic.Pointer[numberPage]
}

type numberPage [pageNumbers / 64]atomic.Uint64

// add reports whether a number is new, and one that the set can hold.
func (s *numberSet) add(number uint64) bool {
	if number >= maxNumbers {
		return false
	}
	page := &s.pages[number/pageNumbers]
	if page.Load() == nil {
		page.CompareAndSwap(nil, new(numberPage))
	}
	bit := uint64(1) << (number % 64)
	return page.Load()[number%pageNumbers/64].Or(bit)&bit == 0
}
