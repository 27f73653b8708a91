package mqsc

import (
	"cmp"
	"strings"

	"github.com/bargemq/barge/config"
)

// Verify emits one result for each statement, with no manager. It finds what is malformed or unsupported, and
// nothing that depends on which objects exist.
func Verify(statements []Statement, emit func(Result)) {
	for i, statement := range statements {
		r := Result{Outcome: Applied}
		ignored, err := verify(plan(i, statement))
		if err != nil {
			r = failed(err)
		}
		r.Index = i
		r.Line = statement.Line
		r.Ignored = ignored
		emit(r)
	}
}

func verify(s step) (ignored []string, err error) {
	switch {
	case s.err != nil:
		return nil, s.err
	case s.verb == "DISPLAY":
		_, err := newQuery(s.command)
		return nil, err
	case s.edit == nil:
		return nil, cmp.Or(s.only(actions[s.verb+" "+s.noun].keywords), checkStop(s.command))
	}
	d := Draft{Catalog: config.NewCatalog(), source: config.FromCommand}
	d.Manager = config.NewManager(config.DefaultManagerName)
	r, err := s.edit(d, s.command)
	switch {
	case err == nil:
		return r.Ignored, nil
	case failed(err).Outcome != Failed:
		return nil, err
	case among("DEFINE ALTER", s.verb) && among(objects, s.noun):
		return verifyAttributes(s.command) // which the lack of an object may have kept from being read
	}
	return nil, nil
}

// verifyAttributes lets a channel of no stated type be of any.
func verifyAttributes(c command) (ignored []string, err error) {
	types, keywords := c.noun, "REPLACE NOREPLACE FORCE LIKE"
	if c.noun == "CHANNEL" {
		types, keywords = anyChannel, keywords+" CHLTYPE"
		if among(anyChannel, c.given["CHLTYPE"]) {
			types = c.given["CHLTYPE"]
		}
	}
	var first error
	for typ := range strings.FieldsSeq(types) {
		_, ignored, err = sift(c, typ, keywords)
		if err == nil {
			return ignored, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

// An Outline is what a statement is about.
type Outline struct {
	Noun  string // such as QLOCAL or AUTHREC
	Name  string
	Given config.Attributes
}

// Outline returns as much of that as can be made out.
func (s Statement) Outline() Outline {
	c, _ := parse(s)
	return Outline{c.noun, c.name, c.given}
}
