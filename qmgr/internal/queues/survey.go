package queues

// Nothing says when another program frees some of the disk, and a manager that refuses every put has no other
// cause to look. So no decision rests on a survey that is older than LookAgain.

// Survey looks at the disk now.
func (set *Set) Survey() {
	set.Room.surveyedAt = set.Now()
	set.log.Survey()
}

// DiskRoom is the store's Room, by a recent survey.
func (set *Set) DiskRoom() (free, capacity int64) {
	set.renewSurvey()
	return set.log.Room()
}

// SureRoom is the most that a message can count on getting, by waiting for every other to leave.
func (set *Set) SureRoom() int64 {
	set.renewSurvey()
	return set.log.SureRoom() - set.Room.Headroom
}

func (set *Set) renewSurvey() {
	if set.Now().Sub(set.Room.surveyedAt).Abs() >= LookAgain {
		set.Survey()
	}
}
