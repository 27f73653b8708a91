package display

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Object prints a value's JSON or, for people, the fields of that JSON one a line.
func Object[T any](value T, asJSON bool) error {
	if asJSON {
		return JSON(value)
	}
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var fields Table
	if err := addFields(&fields, "", text); err != nil {
		return err
	}
	return fields.Print()
}

// addFields adds an object's fields in their order, which a map would lose.
func addFields(t *Table, prefix string, object json.RawMessage) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if _, err := decoder.Token(); err != nil {
		return err
	}
	for decoder.More() {
		name, err := decoder.Token()
		if err != nil {
			return err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		if err := addField(t, fmt.Sprint(prefix, name), value); err != nil {
			return err
		}
	}
	return nil
}

// addField gives nested fields names with dots, such as partners.1.name.
func addField(t *Table, name string, value json.RawMessage) error {
	if bytes.HasPrefix(value, []byte("{")) {
		return addFields(t, name+".", value)
	}
	if !bytes.HasPrefix(value, []byte("[{")) {
		shown := string(value)
		_ = json.Unmarshal(value, &shown) // a string loses its quotes
		t.Add(name, shown)
		return nil
	}
	var items []json.RawMessage
	if err := json.Unmarshal(value, &items); err != nil {
		return err
	}
	for i, item := range items {
		if err := addFields(t, fmt.Sprintf("%s.%d.", name, i+1), item); err != nil {
			return err
		}
	}
	return nil
}
