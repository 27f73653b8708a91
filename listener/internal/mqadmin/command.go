package mqadmin

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/wire"
)

// The types of Command.
const (
	asText = "runCommand"
	asJSON = "runCommandJSON"
)

// A Command is the body of a request to run one. As text, it has only its type, and the command among its parameters.
type Command struct {
	Type               string           `json:"type"`
	Command            string           `json:"command,omitempty"`
	Qualifier          string           `json:"qualifier,omitempty"`
	Name               string           `json:"name,omitempty"`
	Parameters         map[string]Value `json:"parameters,omitempty"`
	ResponseParameters []string         `json:"responseParameters,omitempty"`
}

// A Value is a parameter's: text, a number, or a list of those.
type Value struct {
	items []string
	// Only a response tells these apart.
	isNumber, isList bool
}

// UnmarshalJSON implements json.Unmarshaler. It takes true and false for yes and no.
func (v *Value) UnmarshalJSON(text []byte) error {
	items := []json.RawMessage{text}
	if bytes.HasPrefix(text, []byte("[")) {
		items = nil // or the decoder would write over text
		if err := json.Unmarshal(text, &items); err != nil {
			return err
		}
	}
	v.items = make([]string, len(items))
	for i, item := range items {
		switch item[0] {
		case '"':
			_ = json.Unmarshal(item, &v.items[i]) // it has been scanned
		case 't':
			v.items[i] = "yes"
		case 'f':
			v.items[i] = "no"
		case 'n', '{', '[':
			return wire.Errorf(wire.BadOption, "a parameter takes text, a number or a list of those, not %.40s", item)
		default:
			v.items[i] = string(item)
		}
	}
	return nil
}

// MarshalJSON implements json.Marshaler.
func (v Value) MarshalJSON() ([]byte, error) {
	switch {
	case v.isList:
		return json.Marshal(append([]string{}, v.items...))
	case v.isNumber:
		return []byte(v.items[0]), nil
	}
	return json.Marshal(strings.Join(v.items, ","))
}

func (c Command) statement() (mqsc.Statement, error) {
	switch c.Type {
	case asText:
		return c.givenStatement()
	case asJSON:
		text, err := c.compose()
		if err != nil {
			err = wire.Errorf(wire.BadOption, "%v", err)
		}
		return mqsc.Statement{Line: 1, Text: text}, err
	}
	return mqsc.Statement{}, wire.Errorf(wire.BadOption,
		"the type %.40q is unknown: use %s or %s", c.Type, asText, asJSON)
}

func (c Command) givenStatement() (mqsc.Statement, error) {
	script := c.Parameters["command"].items
	hasMore := len(c.Parameters) > 1 || c.Command+c.Qualifier+c.Name != "" || c.ResponseParameters != nil
	if len(script) != 1 || hasMore {
		return mqsc.Statement{}, wire.Errorf(wire.BadOption, `%s takes only "parameters": {"command": TEXT}`, asText)
	}
	statements, err := mqsc.Split(config.Text{Content: script[0]})
	if err != nil || len(statements) != 1 {
		return mqsc.Statement{}, wire.Errorf(wire.BadOption, "the text is not one command: send one with each request")
	}
	return statements[0], nil
}

// compose quotes whatever is not a plain word, so that no value can become a keyword.
func (c Command) compose() (string, error) {
	if c.Command == "" || c.Qualifier == "" {
		return "", wire.Errorf(wire.BadOption,
			`%s needs a "command" and a "qualifier", such as display and qlocal`, asJSON)
	}
	verb, err := mqsc.Keyword(c.Command)
	if err != nil {
		return "", err
	}
	subject, err := mqsc.Subject(c.Qualifier, c.Name)
	if err != nil {
		return "", err
	}
	parts := []string{verb, subject}
	for _, name := range slices.Sorted(maps.Keys(c.Parameters)) {
		parameter, err := mqsc.Parameter(name, c.Parameters[name].items...)
		if err != nil {
			return "", err
		}
		parts = append(parts, parameter)
	}
	if len(c.ResponseParameters) > 0 && verb != "DISPLAY" {
		return "", wire.Errorf(wire.BadOption, "responseParameters are only for display: leave them out")
	}
	for _, name := range c.ResponseParameters {
		keyword, err := mqsc.Keyword(name)
		if err != nil {
			return "", err
		}
		parts = append(parts, keyword)
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " "), nil
}
