package ibm

import (
	"slices"
	"strings"
)

// A syntax is a command's flags. IBM's have one dash and may have several letters, which pflag cannot read.
type syntax struct {
	usage    string
	switches string // the flags with no value, with blanks between
	valued   string // and those with one
	operands int    // the most that there may be
}

// A commandLine is arguments that fit a syntax.
type commandLine struct {
	values   map[string][]string // by flag; a switch's are empty
	operands []string
}

func (c commandLine) has(flag string) bool { return len(c.values[flag]) > 0 }

// value returns the last that a flag was given, or "".
func (c commandLine) value(flag string) string {
	if !c.has(flag) {
		return ""
	}
	return c.values[flag][len(c.values[flag])-1]
}

func (c commandLine) operand(i int) string {
	if i >= len(c.operands) {
		return ""
	}
	return c.operands[i]
}

// say prints a line of progress, unless -z has asked for none.
func (c commandLine) say(format string, args ...any) {
	if !c.has("z") {
		say(format, args...)
	}
}

func among(words, word string) bool { return slices.Contains(strings.Fields(words), word) }

// parse takes flags before and after operands. Switches of one letter may be joined, and a flag of one letter may
// have its value attached.
func (s syntax) parse(args []string) (commandLine, error) {
	c := commandLine{values: map[string][]string{}}
	add := func(flag, value string) { c.values[flag] = append(c.values[flag], value) }
	isNoSwitch := func(letter rune) bool { return !among(s.switches, string(letter)) }
	for i := 0; i < len(args); i++ {
		flag, isFlag := strings.CutPrefix(args[i], "-")
		switch {
		case !isFlag && len(c.operands) == s.operands:
			return c, s.refuse("%q is one argument too many", args[i])
		case !isFlag:
			c.operands = append(c.operands, args[i])
		case among(s.switches, flag):
			add(flag, "")
		case among(s.valued, flag) && i+1 == len(args):
			return c, s.refuse("-%s needs a value", flag)
		case among(s.valued, flag):
			i++
			add(flag, args[i])
		case flag != "" && among(s.valued, flag[:1]):
			add(flag[:1], flag[1:])
		case flag != "" && !strings.ContainsFunc(flag, isNoSwitch):
			for _, letter := range flag {
				add(string(letter), "")
			}
		default:
			return c, s.refuse("Barge has no %q: leave it out", args[i])
		}
	}
	return c, nil
}

func (s syntax) refuse(format string, args ...any) error {
	f := errUsage.because(format, args...)
	f.cause += "\nUsage: " + s.usage
	return f
}
