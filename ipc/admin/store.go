package admin

import (
	"fmt"
	"time"
)

// OfflineFlag, and then a manager's directory, has barge-qmgr answer one command
// on the socket at OfflineFD, and exit.
const (
	OfflineFlag = "--offline"
	OfflineFD   = 3
)

// Copied is one step in reading a store.
type Copied struct {
	Piece    []byte    `json:"piece,omitempty"`
	Paths    []string  `json:"paths,omitempty"` // of the files that the definitions name; with the first Contents
	Loss     *Loss     `json:"loss,omitempty"`
	Contents *Contents `json:"contents,omitempty"` // before the pieces, and again with their count after
}

// Contents sums up what could be read.
type Contents struct {
	Manager  string    `json:"manager"`
	Time     time.Time `json:"time"` // at which the store held just this
	Messages int64     `json:"messages"`
	// Unplaced messages are among those, and were salvaged to queues that were made for them.
	Unplaced int64 `json:"unplaced,omitempty"`
	// Replaced is where a restore has set the earlier store aside.
	Replaced string `json:"replaced,omitempty"`
}

// A Loss is something in a store that cannot be read.
type Loss struct {
	File    string `json:"file"`
	Offset  int64  `json:"offset"`
	Problem string `json:"problem"`
	// Queue and Arrived are set for a message.
	Queue   string    `json:"queue,omitempty"`
	Arrived time.Time `json:"arrived,omitzero"`
}

func (l Loss) String() string {
	place := fmt.Sprintf("%s, offset %d: %s", l.File, l.Offset, l.Problem)
	if l.Queue == "" {
		return place
	}
	return fmt.Sprintf("%s; it reached queue %s at %s", place, l.Queue, l.Arrived.Format(time.RFC3339))
}

// A Histogram counts durations since qmgr started.
type Histogram struct {
	Count      uint64   `json:"count"`
	SumSeconds float64  `json:"sum_seconds"`
	Buckets    []Bucket `json:"buckets"`
}

// A Bucket counts those that were no longer than a bound.
type Bucket struct {
	Seconds float64 `json:"seconds"`
	Count   uint64  `json:"count"`
}
