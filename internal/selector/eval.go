package selector

import (
	"cmp"
	"math"
	"unicode/utf8"
)

// A value's zero is NULL, which as a condition is unknown.
type value struct {
	kind  kind
	truth bool
	whole int64
	real  float64
	text  string
}

type kind uint8

const (
	nullKind kind = iota
	booleanKind
	exactKind
	approximateKind
	textKind
	// otherKind is bytes, or arithmetic on what is no number. It is unlike every value.
	otherKind
)

func boolean(b bool) value        { return value{kind: booleanKind, truth: b} }
func exact(n int64) value         { return value{kind: exactKind, whole: n} }
func approximate(x float64) value { return value{kind: approximateKind, real: x} }
func text(s string) value         { return value{kind: textKind, text: s} }

func (v value) isNumber() bool { return v.kind == exactKind || v.kind == approximateKind }

func (v value) promoted() float64 {
	if v.kind == exactKind {
		return float64(v.whole)
	}
	return v.real
}

// A node is part of a selector.
type node interface{ eval(e *evaluation) value }

type literal struct{ value }

func (n literal) eval(*evaluation) value { return n.value }

type (
	conjunction []node
	disjunction []node
	negation    struct{ node }
)

func (n conjunction) eval(e *evaluation) value { return decide(e, n, false) }
func (n disjunction) eval(e *evaluation) value { return decide(e, n, true) }

// decide stops at a term that has the decisive truth. Failing that, any that is unknown makes the whole so.
func decide(e *evaluation, terms []node, decisive bool) value {
	result := boolean(!decisive)
	for _, term := range terms {
		v := term.eval(e)
		if v == boolean(decisive) {
			return v
		}
		if v.kind != booleanKind {
			result = value{}
		}
	}
	return result
}

func (n negation) eval(e *evaluation) value {
	if v := n.node.eval(e); v.kind == booleanKind {
		return boolean(!v.truth)
	}
	return value{}
}

type comparison struct {
	operator    string
	left, right node
}

// eval is false for values of unlike types, whatever the operator.
func (n comparison) eval(e *evaluation) value {
	a := n.left.eval(e)
	b := n.right.eval(e)
	switch {
	case a.kind == nullKind || b.kind == nullKind:
		return value{}
	case a.kind == exactKind && b.kind == exactKind:
		return boolean(compare(n.operator, a.whole, b.whole))
	case a.isNumber() && b.isNumber():
		return boolean(compare(n.operator, a.promoted(), b.promoted()))
	case a.kind != b.kind || a.kind == otherKind:
		return boolean(false)
	}
	same := a == b || a.kind == textKind && (e.spells(n.left, b.text) || e.spells(n.right, a.text))
	return boolean(n.operator == "=" && same || n.operator == "<>" && !same)
}

func compare[T cmp.Ordered](operator string, a, b T) bool {
	switch operator {
	case "=":
		return a == b
	case "<>":
		return a != b
	case "<":
		return a < b
	case "<=":
		return a <= b
	case ">":
		return a > b
	}
	return a >= b
}

// arithmetic is a run of operations of one precedence, from the left.
type arithmetic struct {
	first node
	steps []step
}

type step struct {
	operator string
	operand  node
}

func (n arithmetic) eval(e *evaluation) value {
	a := n.first.eval(e)
	for _, s := range n.steps {
		a = calculate(s.operator, a, s.operand.eval(e))
	}
	return a
}

// calculate follows Java, but gives NULL where that would throw.
func calculate(operator string, a, b value) value {
	switch {
	case a.kind == nullKind || b.kind == nullKind:
		return value{}
	case !a.isNumber() || !b.isNumber():
		return value{kind: otherKind}
	case a.kind == approximateKind || b.kind == approximateKind:
		return approximate(operate(operator, a.promoted(), b.promoted()))
	case operator == "/" && b.whole == 0:
		return value{}
	}
	return exact(operate(operator, a.whole, b.whole))
}

func operate[T int64 | float64](operator string, a, b T) T {
	switch operator {
	case "+":
		return a + b
	case "-":
		return a - b
	case "*":
		return a * b
	}
	return a / b
}

type isNull struct{ node }

func (n isNull) eval(e *evaluation) value { return boolean(n.node.eval(e).kind == nullKind) }

type membership struct {
	node
	among map[string]struct{}
}

func (n membership) eval(e *evaluation) value {
	v := n.node.eval(e)
	if v.kind == nullKind {
		return value{}
	}
	_, found := n.among[v.text]
	if !found && namesAnID(n.node) {
		found = e.spellsAny(n.node, n.among)
	}
	return boolean(found && v.kind == textKind)
}

// A likeness has a pattern of characters, and these two.
type likeness struct {
	node
	pattern []rune
}

const (
	anyOne rune = math.MaxInt32 - iota
	anyRun
)

func (n likeness) eval(e *evaluation) value {
	v := n.node.eval(e)
	if v.kind == nullKind {
		return value{}
	}
	return boolean(v.kind == textKind && n.matches(e, v.text))
}

// matches goes back only to the last anyRun, so it takes at most the product of the two lengths.
func (n likeness) matches(e *evaluation, s string) bool {
	pattern := n.pattern
	var afterRun []rune
	var retry string
	inRun := false
	for s != "" {
		e.work++
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case len(pattern) > 0 && pattern[0] == anyRun:
			pattern = pattern[1:]
			afterRun = pattern
			retry = s
			inRun = true
		case len(pattern) > 0 && (pattern[0] == r || pattern[0] == anyOne):
			pattern = pattern[1:]
			s = s[size:]
		case inRun:
			_, size = utf8.DecodeRuneInString(retry)
			retry = retry[size:]
			pattern = afterRun
			s = retry
		default:
			return false
		}
	}
	for len(pattern) > 0 && pattern[0] == anyRun {
		pattern = pattern[1:]
	}
	return len(pattern) == 0
}
