package mqsc

import (
	"cmp"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/secure"
)

// values translates an attribute between MQSC and Barge.
type values struct {
	in   func(name, value string) (string, error)
	out  func(string) string // nil for no change
	bare bool                // written without quotes
}

var (
	list = values{in: func(_, value string) (string, error) { return value, nil }}
	text = values{in: func(name, value string) (string, error) {
		if strings.Contains(value, "\n") || len(value) > 1024 {
			return "", syntaxError("%s takes one value, of at most 1024 bytes: put it in plain single quotes", name)
		}
		return value, nil
	}}
	// longText leaves the limit to its key.
	longText = values{in: func(name, value string) (string, error) {
		if strings.Contains(value, "\n") {
			return "", syntaxError("%s takes one value: put it in single quotes, and write a quote within as ''", name)
		}
		return value, nil
	}}
	targetType = values{bare: true, in: func(name, value string) (string, error) {
		return words("QUEUE", "TOPIC").in(name, cmp.Or(value, "QUEUE"))
	}}
)

// words takes each word, with = and Barge's for it if that is another.
func words(pairs ...string) values {
	var theirs, ours []string
	for _, pair := range pairs {
		their, our, _ := strings.Cut(pair, "=")
		theirs, ours = append(theirs, their), append(ours, cmp.Or(our, their))
	}
	return values{bare: true, out: func(value string) string { return theirs[max(slices.Index(ours, value), 0)] },
		in: func(name, value string) (string, error) {
			if at := slices.Index(theirs, strings.ToUpper(value)); at >= 0 {
				return ours[at], nil
			}
			return "", syntaxError("%s(%.40s) is not valid: use one of %s", name, strings.ReplaceAll(value, "\n", " "), strings.Join(theirs, ", "))
		}}
}

func number(limit uint64) values {
	return values{bare: true, in: func(name, value string) (string, error) {
		n, err := strconv.ParseUint(value, 10, 64)
		if err != nil || n > limit {
			return "", syntaxError("%s(%.40s) is not valid: use a whole number from 0 to %d, in digits alone", name, strings.ReplaceAll(value, "\n", ","), limit)
		}
		return strconv.FormatUint(n, 10), nil
	}}
}

const deepest = 999_999_999

var depth = values{bare: true,
	in: func(name, value string) (string, error) {
		value, err := number(deepest).in(name, value)
		return strings.Replace(value, strconv.Itoa(deepest), "-1", 1), err
	},
	out: func(value string) string {
		if n, err := strconv.ParseUint(value, 10, 64); err != nil || n > deepest {
			return strconv.Itoa(deepest)
		}
		return value
	}}

const mostMegabytes = 267_386_880

var megabytes = values{bare: true,
	in: func(name, value string) (string, error) {
		if strings.EqualFold(value, "DEFAULT") {
			return "0", nil
		}
		n, err := strconv.ParseUint(value, 10, 64)
		if err != nil || n < 1 || n > mostMegabytes {
			return "", syntaxError("%s(%.40s) is not valid: use DEFAULT, or a whole number from 1 to %d",
				name, strings.ReplaceAll(value, "\n", ","), mostMegabytes)
		}
		return strconv.FormatUint(n<<20, 10), nil
	},
	out: func(value string) string {
		n, _ := strconv.ParseUint(value, 10, 64)
		if n == 0 {
			return "DEFAULT"
		}
		return strconv.FormatUint(min((n-1)>>20+1, mostMegabytes), 10)
	}}

// flagWord returns one of the flags as it is written.
func flagWord(name, value string) string {
	if value == "YES" {
		return name
	}
	return "NO" + name
}

var seconds = values{bare: true,
	in: func(name, value string) (string, error) {
		value, err := number(999_999).in(name, value)
		n, _ := strconv.Atoi(value)
		return strconv.Itoa(min(cmp.Or(n, 3600), 3600)) + "s", err
	},
	out: func(value string) string {
		d, _ := time.ParseDuration(value)
		return strconv.Itoa(max(int(d/time.Second), 1))
	}}

var compression = values{bare: true, out: words("NONE=false", "ANY=true").out,
	in: func(_, value string) (string, error) {
		return strconv.FormatBool(value != "" && !strings.HasPrefix(value, "NONE")), nil
	}}

var connection = values{
	in: func(name, value string) (string, error) {
		var all []string
		for _, each := range strings.FieldsFunc(strings.ReplaceAll(value, " ", ""), separates) {
			host, port, _ := strings.Cut(strings.TrimSuffix(each, ")"), "(")
			address := net.JoinHostPort(host, cmp.Or(port, config.DefaultPort))
			if config.CheckHostPort(address) != nil || strings.ContainsAny(host, "<>{}$+") || strings.Count(host, ":") == 1 {
				return "", syntaxError("%s(%.80s) is not an address: write one such as 'hq.example.com(1414)'", name, each)
			}
			all = append(all, address)
		}
		return strings.Join(all, ", "), nil
	},
	out: func(value string) string {
		var all []string
		for _, address := range strings.FieldsFunc(value, separates) {
			host, port, _ := net.SplitHostPort(config.WithPort(address))
			all = append(all, host+"("+port+")")
		}
		return strings.Join(all, ",")
	}}

var subject = values{in: func(name, value string) (string, error) {
	value, err := text.in(name, value)
	upper := strings.ToUpper(strings.ReplaceAll(value, " ", ""))
	if value != "" && (secure.Peer(value).Check() != nil || secure.Peer(value).IsPin() || strings.ContainsAny(value, `";`) ||
		strings.Contains(upper, "SERIALNUMBER=") || strings.Contains(upper, "DNS=")) {
		return "", unsupported("way to match %s(%.80s): use CN, O, OU, L, ST and C with commas between, and * only at an end", name, value)
	}
	return value, err
}}

var addresses = values{in: func(name, value string) (string, error) {
	for address := range strings.FieldsSeq(value) {
		if !config.IsAddressPattern(address) || name == "ADDRESS" && address != value || strings.Contains(value, " ") {
			return "", unsupported("way to match %s(%.80s): use an IP address, or a pattern such as 10.1.* or 10.1.0.1-9", name, address)
		}
	}
	return value, nil
}}

var honouredByType = sync.OnceValue(func() map[string][]attribute {
	byType := map[string][]attribute{}
	for _, a := range honoured {
		for objectType := range strings.FieldsSeq(a.on) {
			byType[objectType] = append(byType[objectType], a)
		}
	}
	return byType
})

// attributesOf returns those that a type honours.
func attributesOf(objectType string) []attribute { return honouredByType()[objectType] }

// sift checks a command's attributes, and returns the honoured ones and the names of the
// meaningless. The keywords are the command's own.
func sift(c command, objectType, keywords string) (given config.Attributes, ignored []string, err error) {
	given, known := config.Attributes{}, attributesOf(objectType)
	for _, name := range c.order {
		value, flag := c.given[name], c.flags[name]
		stem, negated := strings.CutPrefix(name, "NO")
		if flag && among(flags, stem) && slices.ContainsFunc(known, func(a attribute) bool { return a.name == stem }) {
			name, value, flag = stem, yesNo.out(strconv.FormatBool(!negated)), false
		}
		at := slices.IndexFunc(known, func(a attribute) bool { return a.name == name })
		switch {
		case among(keywords, name):
		case at >= 0 && flag:
			return nil, nil, syntaxError("%s has no value: give one, in brackets", name)
		case at >= 0:
			if _, err := known[at].values.in(name, value); err != nil {
				return nil, nil, err
			}
			if given[name] = value; known[at].values.bare && known[at].key == "" {
				given[name], _ = known[at].values.in(name, value)
			}
		default:
			if err := dismiss(c, objectType, name); err != nil {
				return nil, nil, err
			}
			if !among("TRPTYPE AUTHTYPE TYPE", name) {
				ignored = append(ignored, name)
			}
		}
	}
	return given, ignored, nil
}

// dismiss refuses an attribute that is not honoured, unless it can do no harm.
func dismiss(c command, objectType, name string) error {
	var known []string
	for _, l := range lacks {
		if !among(l.on, objectType) || !among(l.names, name) {
			continue
		}
		value := strings.ToUpper(c.given[name])
		// IBM MQ's own queues and topics, which fill its dumps, have no work here. A ban on a topic would have.
		excused := among(anyQueue, objectType) || objectType == "TOPIC" && !among("PUB SUB DURSUB", name)
		if value == "" || among(strings.ToUpper(l.except), value) || excused && isInternal(c.name) {
			return nil
		}
		return unsupported("%s(%.80s): leave it out", name, c.given[name])
	}
	for _, m := range meaningless {
		if among(m.on, objectType) && among(m.names, name) {
			return nil
		}
	}
	for _, a := range attributesOf(objectType) {
		known = append(known, a.name)
	}
	return unknownKeyword(c, name, append(known, "REPLACE"))
}

func isInternal(queue string) bool {
	return strings.HasPrefix(queue, "SYSTEM.") && !strings.HasPrefix(queue, "SYSTEM.DEFAULT.")
}
