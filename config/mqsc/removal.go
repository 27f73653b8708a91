package mqsc

import (
	"slices"
	"strings"
)

// The lockout of an AUTHREC needs what its command was to take away, in these words or as AUTHRMV(WORD).
const (
	needsDeletion = "DELETE AUTHREC"
	needsProfile  = "AUTHADD(NONE)"
	needsAll      = "AUTHRMV(ALL)"
)

// removals lists what a failed AUTHREC was to take away. Where that cannot be made out, it could be anything.
func removals(s step) (needs []string) {
	if s.verb == "DELETE" {
		return []string{needsDeletion}
	}
	mentions := strings.Count(strings.ToUpper(s.Text), "AUTHRMV")
	words := s.given.List("AUTHRMV")
	switch {
	case mentions == 0 && s.given["AUTHADD"] == "NONE":
		return []string{needsProfile}
	case mentions != 1 || len(words) == 0:
		return []string{needsAll}
	}
	for _, word := range words {
		word = strings.ToUpper(word)
		if authorities[word] == nil && !among(otherAuthorities, word) {
			return []string{needsAll}
		}
		needs = append(needs, "AUTHRMV("+word+")")
	}
	return needs
}

// removes reports whether an AUTHREC that has succeeded has taken away all that a need stands for.
// A deletion meets no need of a removal, since it uncovers any wider profile.
func (c command) removes(need string) bool {
	if c.verb == "DELETE" {
		return need == needsDeletion
	}
	if need == needsProfile {
		return c.given["AUTHRMV"] != "" || c.given["AUTHADD"] == "NONE"
	}
	wanted := strings.TrimSuffix(strings.TrimPrefix(need, "AUTHRMV("), ")")
	return slices.ContainsFunc(c.given.List("AUTHRMV"), func(word string) bool {
		word = strings.ToUpper(word)
		return word == wanted || word == "ALL" || among(members[word], wanted)
	})
}

// members gives the authorities that go when another does.
var members = map[string]string{
	"ALLMQI": "BROWSE CONNECT DSP GET INQ PUB PUT RESUME SUB",
	"ALLADM": "CHG DSP INQ",
	"DSP":    "INQ",
	"INQ":    "DSP",
}
