package selector

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/ipc/wire"
)

// The rules are those of Jakarta Messaging 3.1, section 3.8.1.

type truth string

const (
	yes     truth = "true"
	no      truth = "false"
	unknown truth = "unknown"
)

type property struct {
	name      string
	valueType wire.ValueType
	value     string
}

func subjectWith(properties ...property) Subject {
	m := new(wire.Message)
	var h wire.Header
	for _, p := range properties {
		m.Properties = append(m.Properties, wire.Property{Name: p.name, Value: p.value})
		h.Types = append(h.Types, p.valueType)
	}
	m.Header = h.Encode()
	return Subject{Message: m}
}

func sample() Subject {
	s := subjectWith(
		property{"JMSType", wire.TextValue, "car"}, property{"color", wire.TextValue, "blue"},
		property{"weight", wire.Int32Value, "2600"}, property{"age", wire.Int8Value, "17"},
		property{"big", wire.Int64Value, "9223372036854775807"}, property{"Country", wire.TextValue, "UK"},
		property{"NumberOfOrders", wire.TextValue, "2"}, property{"quote", wire.TextValue, "it's"},
		property{"price", wire.Float64Value, "2.5"}, property{"single", wire.Float32Value, "0.1"},
		property{"nan", wire.Float64Value, "NaN"}, property{"paid", wire.BoolValue, "true"},
		property{"nothing", wire.NullValue, ""}, property{"raw", wire.BytesValue, "00"},
		property{"$größe_2", wire.TextValue, ""}, property{"content-type", wire.TextValue, "csv"},
		property{"damaged", wire.BoolValue, "perhaps"},
	)
	m := s.Message
	m.ID[0] = 0xab
	m.CorrelID = []byte("order 7")
	m.Priority = 4
	m.PutTime = 5_000_999
	m.Persistent = true
	m.Type = 3
	m.User = "ann"
	m.Origin = "HQ"
	h := wire.Header{GroupID: []byte{0, 1}, GroupSeq: 2, Context: wire.Context{AppName: "till"}}
	m.Header = append(m.Header, h.Encode()...)
	s.Backouts = 1
	s.Redelivered = true
	s.Expiry = time.UnixMilli(9000)
	return s
}

func selects(t *testing.T, text string, s Subject) bool {
	t.Helper()
	parsed, err := Parse(text)
	require.NoError(t, err, text)
	matches, _ := parsed.Matches(s)
	return matches
}

// truthOf tells false from unknown as a user can, by whether the opposite is selected.
func truthOf(t *testing.T, text string, s Subject) truth {
	t.Helper()
	switch {
	case selects(t, text, s):
		return yes
	case selects(t, "NOT ("+text+")", s):
		return no
	}
	return unknown
}

var rules = map[string]map[truth][]string{
	"the opening example": {yes: {"JMSType = 'car' AND color = 'blue' AND weight > 2500"}},
	"text": {
		yes: {"quote = 'it''s'", "$größe_2 = ''", "color <> 'Blue'"},
		no:  {"color = 'blue '"},
	},
	"exact numbers are Java's": {yes: {
		"57 = +57", "-957 < 0", "0x1F = 31", "017 = 15", "5L = 5", "big = 9223372036854775807",
		"big <> 9223372036854775806", "-9223372036854775808 < 0",
	}},
	"approximate numbers are Java's": {
		yes: {"7E3 = 7000", "-57.9E2 = -5790", "7. = 7", "+6.2 > -95.7", ".5 = 5e-1", "2d = 2f", "single = 0.1f"},
		no:  {"single = 0.1", "nan = nan", "nan < 1 OR nan >= 1"},
	},
	"booleans": {
		yes:     {"paid", "paid = TRUE", "paid <> false", "damaged = 'perhaps'"},
		unknown: {"absent", "color"},
	},
	"keywords have any case, and names do not": {
		yes:     {"age bEtWeEn 1 aNd 20 or False"},
		unknown: {"Color = 'blue'"},
	},
	"blanks are Java's":    {yes: {"\tage\f=\r\n17 ", "(age=17)AND(paid)"}},
	"a name may be quoted": {yes: {`"content-type" = 'csv'`, `"and" IS NULL`}},
	"only like types compare": {
		yes: {"age = 17.0", "price > 2", "age < weight"},
		no: {
			"NumberOfOrders > 1", "NumberOfOrders = 2", "NumberOfOrders <> 2", "age = '17'", "paid = 1",
			"paid = 'true'", "color < Country", "color >= color", "raw = '00'", "NumberOfOrders + 1 = 3",
		},
	},
	"precedence": {yes: {
		"2 + 3 * 4 = 14", "(2 + 3) * 4 = 20", "10 - 4 - 3 = 3", "24 / 4 / 2 = 3", "- age + 1 = -16", "1 - -1 = 2",
		"TRUE OR TRUE AND FALSE", "NOT TRUE OR TRUE", "NOT age = 1", "NOT NOT paid", "age-1=16",
	}, no: {"NOT FALSE AND FALSE", "(TRUE OR TRUE) AND FALSE"}},
	"arithmetic is promoted as in Java": {
		yes:     {"7 / 2 = 3", "-7 / 2 = -3", "7 / 2.0 = 3.5", "age * age = 289", "big + 1 < 0", "price / 0 > big"},
		unknown: {"age / 0 = 1"},
	},
	"BETWEEN": {
		yes:     {"age BETWEEN 15 AND 19", "age BETWEEN 17 AND 17", "age NOT BETWEEN 18 AND 19 AND paid"},
		no:      {"age NOT BETWEEN 15 AND 19", "age BETWEEN 19 AND 15", "age BETWEEN absent AND 1"},
		unknown: {"absent BETWEEN 15 AND 19", "absent NOT BETWEEN 15 AND 19", "age BETWEEN absent AND 20"},
	},
	"IN": {
		yes:     {"Country IN ('UK', 'US', 'France')", "Country NOT IN ('Peru')", "age NOT IN ('17', '')"},
		no:      {"Country IN ('Peru', 'uk')", "Country NOT IN ('UK', 'US', 'France')"},
		unknown: {"absent IN ('UK')", "absent NOT IN ('UK')"},
	},
	"LIKE": {
		yes:     {"color NOT LIKE 'B%'"},
		no:      {"age LIKE '%'", "color NOT LIKE 'b%'"},
		unknown: {"absent LIKE '%'", "absent NOT LIKE '%'"},
	},
	"NULL": {
		yes:     {"absent IS NULL", "nothing IS NULL", "$größe_2 IS NOT NULL", "raw IS NOT NULL"},
		no:      {"color IS NULL", "absent IS NOT NULL"},
		unknown: {"absent = absent", "absent <> 1", "absent + 1 > 0", "-absent < 0", "nothing = ''"},
	},
	"header fields": {yes: {
		"JMSDeliveryMode = 'PERSISTENT'", "JMSPriority = 4", "JMSMessageID LIKE 'ID:ab00%'", "JMSTimestamp = 5000",
		"JMSCorrelationID = 'order 7'", "JMSExpiration = 9000", "JMSRedelivered", "JMSXDeliveryCount = 2",
		"JMSXUserID = 'ann'", "JMSXAppID = 'till'", "JMSXGroupID = 'ID:0001'", "JMSXGroupSeq = 2",
		"BargeType = 3", "BargeOrigin = 'HQ'",
	}},
}

func TestRules(t *testing.T) {
	for rule, examples := range rules {
		for want, texts := range examples {
			for _, text := range texts {
				require.Equal(t, want, truthOf(t, text, sample()), "%s: %s", rule, text)
			}
		}
	}
}

func TestFieldsOfABareMessage(t *testing.T) {
	for _, text := range []string{
		"", " \n", "JMSCorrelationID IS NULL", "JMSType IS NULL", "JMSXGroupID IS NULL", "JMSXGroupSeq IS NULL",
		"JMSExpiration = 0", "JMSDeliveryMode = 'NON_PERSISTENT'", "NOT JMSRedelivered",
	} {
		require.True(t, selects(t, text, subjectWith()), text)
	}
}

func TestTruthTables(t *testing.T) {
	operands := [3]string{"1 = 1", "1 = 2", "absent = 1"}
	and := [3][3]truth{{yes, no, unknown}, {no, no, no}, {unknown, no, unknown}}
	or := [3][3]truth{{yes, yes, yes}, {yes, no, unknown}, {yes, unknown, unknown}}
	not := [3]truth{no, yes, unknown}
	for i, a := range operands {
		require.Equal(t, not[i], truthOf(t, "NOT "+a, sample()), a)
		for j, b := range operands {
			require.Equal(t, and[i][j], truthOf(t, a+" AND "+b, sample()), "%s AND %s", a, b)
			require.Equal(t, or[i][j], truthOf(t, a+" OR "+b, sample()), "%s OR %s", a, b)
		}
	}
}

func isLike(t *testing.T, value, pattern string) bool {
	t.Helper()
	return selects(t, "p LIKE "+pattern, subjectWith(property{"p", wire.TextValue, value}))
}

func TestLikeExamples(t *testing.T) {
	for pattern, values := range map[string]map[string]bool{
		`'12%3'`:           {"123": true, "12993": true, "1234": false},
		`'l_se'`:           {"lose": true, "loose": false, "l€se": true, "l\nse": true},
		`'\_%' ESCAPE '\'`: {"_foo": true, "bar": false},
		`'5%%' ESCAPE '%'`: {"5%": true, "50": false},
		`'a.*\'`:           {`a.*\`: true, `ab\`: false},
	} {
		for value, want := range values {
			require.Equal(t, want, isLike(t, value, pattern), "%q LIKE %s", value, pattern)
		}
	}
}

// plainLike tries every way, and has ! for its escape.
func plainLike(value, pattern []rune) bool {
	switch {
	case len(pattern) == 0:
		return len(value) == 0
	case pattern[0] == '%':
		return plainLike(value, pattern[1:]) || len(value) > 0 && plainLike(value[1:], pattern)
	case len(value) == 0:
		return false
	case pattern[0] == '!':
		return value[0] == pattern[1] && plainLike(value[1:], pattern[2:])
	}
	return (pattern[0] == '_' || pattern[0] == value[0]) && plainLike(value[1:], pattern[1:])
}

func TestLikeAgreesWithAPlainOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func(parts ...string) (text string) {
		for range random.IntN(7) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	outcomes := map[bool]int{}
	for range 10_000 {
		value := some("a", "a", "é", "é", "%", "_", "!")
		pattern := some("a", "é", "%", "%", "%", "_", "!%", "!_", "!!")
		want := plainLike([]rune(value), []rune(pattern))
		require.Equal(t, want, isLike(t, value, "'"+pattern+"' ESCAPE '!'"), "%q LIKE %q", value, pattern)
		outcomes[want]++
	}
	require.Greater(t, min(outcomes[true], outcomes[false]), 1000)
}

// Each mistake has a ^ before the place where it should be reported.
var mistakes = map[string]string{
	"a =^":                     "it ends where a name",
	"a = 1 ^b":                 "expected AND, OR or the end",
	"a = 1 ^= 2":               "expected AND, OR or the end",
	"(a = 1^":                  "ends where )",
	"a = 1^)":                  "expected AND, OR or the end",
	"é = ^'open":               "never closed",
	"a ^== 1":                  "write = in place of ==",
	"a ^!= 1":                  "write <> in place",
	"a ^&& b":                  "write AND",
	"a = ^‘x’":                 "plain single quotes",
	"a = ^NULL":                "IS NULL",
	"^between = 1":             "expected a name",
	"a IS ^TRUE":               "expected NULL",
	"a NOT ^= 1":               "BETWEEN, IN or LIKE",
	"^1 + 2":                   "expected a condition, not a number",
	"a AND ^'x'":               "expected a condition, not text",
	"NOT ^(5)":                 "expected a condition",
	"a > ^'x'":                 "expected a number, not text",
	"^TRUE < a":                "expected a number, not a condition",
	"a + ^'x' = 1":             "expected a number",
	"a BETWEEN ^'a' AND 'b'":   "expected a number",
	"a BETWEEN 1 ^OR 2":        "expected AND",
	"a IN (^)":                 "text in single quotes",
	"a IN ('x', ^2)":           "text in single quotes",
	"a LIKE ^b":                "text in single quotes",
	"^5 LIKE '5'":              "expected text",
	"a LIKE 'x' ESCAPE ^'ab'":  "one character",
	"a LIKE ^'x!' ESCAPE '!'":  "ends with its escape",
	"a = ^9223372036854775808": "too large",
	"a = ^1e999":               "too large",
	"a = ^09":                  "not a number",
	"a = ^1.2.3":               "not a number",
	"a = ^12abc":               "not a number",
	"a = ^0o7":                 "not a number",
	"a = 1 /^* a comment */":   "expected a name",
}

func TestMistakeIsRefusedWithItsColumn(t *testing.T) {
	for marked, want := range mistakes {
		_, err := Parse(strings.Replace(marked, "^", "", 1))
		require.Equal(t, wire.BadSelector, wire.ReasonOf(err), marked)
		require.ErrorContains(t, err, fmt.Sprintf("column %d:", slices.Index([]rune(marked), '^')+1), marked)
		require.ErrorContains(t, err, want, marked)
	}
}

func TestLimits(t *testing.T) {
	r := strings.Repeat
	for _, limit := range []struct {
		most int
		text func(n int) string
	}{
		{MaxLength, func(n int) string { return "a" + r(" ", n-1) }},
		{MaxDepth, func(n int) string { return r("(", n) + "a" + r(")", n) }},
		{MaxDepth, func(n int) string { return r("NOT ", n) + "a" }},
		{MaxDepth, func(n int) string { return r("-", n) + "a = 1" }},
		{MaxPatterns, func(n int) string { return "a LIKE 'x' OR a LIKE '" + r("é", n-1) + "'" }},
	} {
		_, err := Parse(limit.text(limit.most))
		require.NoError(t, err)
		_, err = Parse(limit.text(limit.most + 1))
		require.Equal(t, wire.BadSelector, wire.ReasonOf(err))
		require.ErrorContains(t, err, fmt.Sprint(limit.most))
	}
}

func TestEquality(t *testing.T) {
	for text, want := range map[string]*Equality{
		"JMSMessageID = 'ID:" + strings.Repeat("0a", 24) + "'": {Values: [][]byte{bytes.Repeat([]byte{0x0a}, 24)}},

		"JMSMessageID = 'ID:0aff'":                 nil, // which may be a producer's own
		"a = 1 AND (b AND 'x' = JMSCorrelationID)": {OfCorrelID: true, Values: [][]byte{[]byte("x")}},
		"JMSCorrelationID = 'ID:00'":               {OfCorrelID: true, Values: [][]byte{[]byte("ID:00"), {0}}},
		"JMSCorrelationID = 'x' OR a":              nil,
		"NOT JMSCorrelationID = 'x'":               nil,
		"JMSCorrelationID <> 'x'":                  nil,
		"JMSCorrelationID = a":                     nil,
		"a = 'x'":                                  nil,
	} {
		parsed, err := Parse(text)
		require.NoError(t, err)
		got, found := parsed.Equality()
		require.Equal(t, want != nil, found, text)
		if found {
			require.Equal(t, *want, got, text)
		}
	}
}

func TestAnIDIsKnownHoweverAnotherProtocolWritesIt(t *testing.T) {
	const long = "ID:7f1c1a52-9d0e-4b55-8a55-0d9c2f6f0c11:1:1:1-1"
	short := wire.ShortID([]byte(long))
	request := &wire.Message{CorrelID: []byte{0xab}, Header: (&wire.Header{OwnID: []byte(long)}).Encode()}
	for text, m := range map[string]*wire.Message{
		"JMSMessageID IN ('x', '" + long + "')":        request,
		"JMSMessageID = '" + long + "'":                request,
		fmt.Sprintf("BargeOwnID = 'ID:%x'", short):     request,
		"JMSCorrelationID = 'ID:AMQP_BINARY:AB'":       request,
		"JMSCorrelationID = 'ID:AMQP_ULONG:7'":         {CorrelID: []byte("7")},
		"JMSCorrelationID = '" + long + "'":            {CorrelID: short},
		"JMSCorrelationID <> '" + long + "2'":          {CorrelID: short},
		"JMSMessageID <> '" + long[:len(long)-1] + "'": request,
	} {
		parsed, err := Parse(text)
		require.NoError(t, err)
		matches, _ := parsed.Matches(Subject{Message: m})
		require.True(t, matches, text)
	}
}

// FuzzSelector holds that a selector and its opposite never both match, and that the index would miss no match.
func FuzzSelector(f *testing.F) {
	for _, examples := range rules {
		for _, texts := range examples {
			f.Add(strings.Join(texts, " OR "), []byte("order 7"))
		}
	}
	f.Add("JMSCorrelationID = 'ID:00' AND color LIKE '%!_' ESCAPE '!'", []byte{0})
	f.Add("a IN ('x', 2", []byte{})
	f.Fuzz(func(t *testing.T, text string, correlID []byte) {
		parsed, err := Parse(text)
		if err != nil {
			require.Equal(t, wire.BadSelector, wire.ReasonOf(err))
			return
		}
		s := sample()
		s.Message.CorrelID = correlID
		matches, _ := parsed.Matches(s)
		if !matches {
			return
		}
		opposite, err := Parse("NOT (" + text + ")")
		if err == nil { // it may be blank, or at a limit
			matches, _ = opposite.Matches(s)
			require.False(t, matches)
		}
		equality, found := parsed.Equality()
		id := s.Message.ID[:]
		if equality.OfCorrelID {
			id = correlID
		}
		if found {
			require.Contains(t, equality.Values, id)
		}
	})
}
