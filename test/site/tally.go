package site

// A Fate is what the producer knows of a put.
type Fate bool

// The fates.
const (
	Confirmed Fate = true
	Unknown   Fate = false // its connection broke first, so it may arrive or not
)

// A Tally compares what arrived with what was put.
type Tally struct {
	Kills int

	Confirmed, ConfirmedArrived int
	Unknown, UnknownArrived     int

	Lost, Doubled, OutOfOrder, Invented int
}

// Sound reports whether each confirmed message arrived once and in order.
func (t Tally) Sound() bool { return t.Lost+t.Doubled+t.OutOfOrder+t.Invented == 0 }

// Count tallies the numbers that arrived, given the fate of each number that was put.
func Count(fates []Fate, arrived []uint64) (t Tally) {
	seen := make([]bool, len(fates))
	var highest uint64
	for _, n := range arrived {
		switch {
		case n >= uint64(len(fates)):
			t.Invented++
			continue
		case seen[n]:
			t.Doubled++
		case n < highest:
			t.OutOfOrder++
		}
		seen[n], highest = true, max(highest, n)
	}
	for n, fate := range fates {
		put, got := &t.Unknown, &t.UnknownArrived
		if fate == Confirmed {
			put, got = &t.Confirmed, &t.ConfirmedArrived
		}
		if *put++; seen[n] {
			*got++
		}
	}
	t.Lost = t.Confirmed - t.ConfirmedArrived
	return t
}
