package mqadmin

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/listener/internal/httpcall"
)

// maxAnswer bounds the memory of one request.
const maxAnswer = 16 << 20

// An Answer is the outcome of a command that the manager has considered, even if that has refused it.
type Answer struct {
	Responses      []Response `json:"commandResponse"`
	CompletionCode int        `json:"overallCompletionCode"`
	ReasonCode     int        `json:"overallReasonCode"`
}

// A Response is about one object. A command as text gets Text, and one as JSON gets Parameters or a Message.
type Response struct {
	CompletionCode int              `json:"completionCode"`
	ReasonCode     int              `json:"reasonCode"`
	Text           []string         `json:"text,omitempty"`
	Message        []string         `json:"message,omitempty"`
	Parameters     map[string]Value `json:"parameters,omitempty"`
}

// encodedAnswer is an Answer whose responses have been encoded as they came, which takes far less memory.
type encodedAnswer struct {
	Answer
	Responses []json.RawMessage `json:"commandResponse"`
}

// IBM MQ's codes.
const (
	completionFailed = 2
	commandFailed    = 3008
)

// reasons are IBM MQ's for some of MQSC's messages.
var reasons = map[string]int{
	"AMQ8135E": int(wire.NotAuthorised),
	"AMQ8143E": int(wire.NotEmpty),
	"AMQ8147E": int(wire.UnknownObject),
	"AMQ8148E": int(wire.InUse),
	"AMQ8150E": 4001, // the object exists
	"AMQ8151E": 4002, // it is of another type
	"AMQ8227E": 4032, // there is no such channel
	"AMQ8405I": 3097, // a syntax error
	"AMQ8420I": 3065, // the channel has no status
	"AMQ8425E": 4005, // an attribute's value is wrong
	"AMQ8884E": int(wire.UnknownObject),
}

func runCommand(w http.ResponseWriter, r *http.Request) error {
	command, err := readBody[Command](r)
	if err != nil {
		return err
	}
	statement, err := command.statement()
	if err != nil {
		return err
	}
	script, _ := json.Marshal([]mqsc.Statement{statement}) // it always has an encoding
	var answer encodedAnswer
	size := 0
	add := func(result mqsc.Result) {
		response := responseTo(command.Type, result)
		if response.CompletionCode != 0 {
			answer.CompletionCode = completionFailed
			answer.ReasonCode = commandFailed
		}
		encoded, _ := json.Marshal(response) // and so has this
		size += len(encoded)
		if size <= maxAnswer {
			answer.Responses = append(answer.Responses, encoded)
		}
	}
	err = httpcall.WithAdmin(r, func(conn *admin.Conn) error {
		if name := r.PathValue("manager"); name != conn.Manager {
			return wire.Errorf(wire.NotThisManager, "this is manager %s, not %.64q: use that name", conn.Manager, name)
		}
		return admin.CallEach(r.Context(), conn, admin.Request{Verb: admin.MQSC, Piece: script}, add)
	})
	if err != nil {
		return err
	}
	if size > maxAnswer {
		return wire.Errorf(wire.BadOption, "the answer is over %d MiB: ask for fewer objects or attributes",
			maxAnswer>>20)
	}
	httpcall.WriteJSON(w, http.StatusOK, answer)
	return nil
}

func responseTo(commandType string, result mqsc.Result) (response Response) {
	if result.Outcome != mqsc.Applied {
		response.CompletionCode = completionFailed
		response.ReasonCode = cmp.Or(reasons[result.Code], commandFailed)
	}
	if result.Outcome == mqsc.Unsupported {
		response.ReasonCode = int(wire.Unsupported)
	}
	heading := result.Code + ": " + result.Text
	switch {
	case commandType == asText:
		response.Text = append([]string{heading + strings.Join(result.Columns(), "")}, notesOn(result)...)
	case result.Shown == nil:
		response.Message = append([]string{heading}, notesOn(result)...)
	default:
		response.Parameters = parametersOf(result.Shown)
		response.Message = notesOn(result)
	}
	return response
}

func notesOn(result mqsc.Result) (notes []string) {
	for _, warning := range result.Warnings {
		notes = append(notes, "warning: "+warning)
	}
	ignored := map[string]bool{}
	for _, name := range result.Ignored {
		ignored[name] = true
	}
	if len(ignored) > 0 {
		notes = append(notes, "Note: "+mqsc.IgnoredSummary(ignored)+".")
	}
	return notes
}

// parametersOf takes each item as KEY(value), or as a flag.
func parametersOf(shown []string) map[string]Value {
	parameters := map[string]Value{}
	for _, item := range shown {
		keyword, text, hasValue := strings.Cut(item, "(")
		text = strings.TrimSpace(strings.TrimSuffix(text, ")"))
		value := Value{items: []string{text}}
		switch stem, negated := strings.CutPrefix(keyword, "NO"); {
		case !hasValue && negated:
			keyword = stem
			value.items[0] = "no"
		case !hasValue:
			value.items[0] = "yes"
		case mqsc.IsList(keyword):
			value = Value{items: strings.FieldsFunc(text, func(r rune) bool { return r == ',' }), isList: true}
		default:
			n, err := strconv.ParseInt(text, 10, 64)
			value.isNumber = err == nil && strconv.FormatInt(n, 10) == text && !mqsc.IsText(keyword)
		}
		parameters[strings.ToLower(keyword)] = value
	}
	return parameters
}
