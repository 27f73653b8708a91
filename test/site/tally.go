package site

// A Tally compares what arrived with what was put.
type Tally struct {
	Kills int

	Confirmed, ConfirmedArrived int

	Lost, Doubled, OutOfOrder, Invented int
}

// Sound reports whether each confirmed message arrived once and in order.
func (t Tally) Sound() bool { return t.Lost+t.Doubled+t.OutOfOrder+t.Invented == 0 }

// Count tallies the numbers that arrived, given how many were confirmed.
func Count(confirmed int, arrived []uint64) (t Tally) {
	seen := make([]bool, confirmed)
	var highest uint64
	for _, n := range arrived {
		switch {
		case n >= uint64(confirmed):
			t.Invented++
			continue
		case seen[n]:
			t.Doubled++
		case n < highest:
			t.OutOfOrder++
		}
		seen[n], highest = true, max(highest, n)
	}
	for _, arrived := range seen {
		if t.Confirmed++; arrived {
			t.ConfirmedArrived++
		}
	}
	t.Lost = t.Confirmed - t.ConfirmedArrived
	return t
}
