package config

import (
	"encoding"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/bargemq/barge/config/internal/names"
	"github.com/bargemq/barge/config/internal/suggest"
	"github.com/bargemq/barge/ipc/secure"
	"github.com/bargemq/barge/ipc/sysv"
)

// A Definition is something with keys that users set.
type Definition interface {
	Manager | Queue | Channel | Listener | User | Group | Grant | Subscription | Process
}

// A Key describes one of a definition's settings.
type Key struct {
	Name, Help   string
	IsBool, List bool
	IsPath       bool
	Commas       bool // may be part of a value
	field        []int
	queueTypes   []string // that have it; empty for all
}

var keysByType sync.Map

// Keys lists the settings of a T. The caller must not change the list.
func Keys[T Definition]() []Key {
	if keys, known := keysByType.Load(reflect.TypeFor[T]()); known {
		return keys.([]Key)
	}
	var keys []Key
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if help := field.Tag.Get("help"); help != "" {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			kind := field.Type.Kind()
			queueTypes := strings.FieldsFunc(field.Tag.Get("for"), func(r rune) bool { return r == ',' })
			isBool := kind == reflect.Bool || field.Type == reflect.TypeFor[*bool]()
			isPath, isPeers := field.Type == reflect.TypeFor[Path](), field.Type == reflect.TypeFor[secure.Peers]()
			keys = append(keys, Key{name, help, isBool, kind == reflect.Slice, isPath, isPeers, field.Index, queueTypes})
		}
	}
	keysByType.Store(reflect.TypeFor[T](), keys)
	return keys
}

func fieldTexts[T Definition](def T, key Key) (texts []string) {
	text := func(value reflect.Value) string {
		if value = reflect.Indirect(value); !value.IsValid() {
			return ""
		}
		if marshaler, ok := value.Interface().(encoding.TextMarshaler); ok {
			marshalled, _ := marshaler.MarshalText() // none fails
			return string(marshalled)
		}
		return fmt.Sprint(value.Interface())
	}
	field := reflect.ValueOf(def).FieldByIndex(key.field)
	if !key.List {
		return []string{text(field)}
	}
	for i := range field.Len() {
		texts = append(texts, text(field.Index(i)))
	}
	return texts
}

// A Setting is a key and its value as a user typed it. Only a list has other
// than one value.
type Setting struct {
	Key    string   `json:"key"`
	Values []string `json:"values"`
}

// Set applies settings, and returns what is wrong with each that it could not.
// Every way of defining an object comes through here.
func Set[T Definition](def *T, settings []Setting) (errs []error) {
	errs = make([]error, len(settings))
	// The type goes first, since it chooses a default that the others may override.
	for _, types := range []bool{true, false} {
		for i, s := range settings {
			if (names.CanonicalKey(s.Key) == "type") == types {
				errs[i] = setOne(def, s)
			}
		}
	}
	return errs
}

func setOne[T Definition](def *T, s Setting) error {
	if q, isQueue := any(def).(*Queue); isQueue {
		defer func(before QueueType) {
			if q.Type != before {
				q.Persistent = q.Type != Kernel
			}
		}(q.Type)
	}
	keys := Keys[T]()
	wanted := names.CanonicalKey(s.Key)
	at := slices.IndexFunc(keys, func(k Key) bool { return k.Name == wanted })
	if at < 0 {
		known := make([]string, len(keys))
		for i, k := range keys {
			known[i] = k.Name
		}
		return suggest.Unknown("key", s.Key, known)
	}
	field := reflect.ValueOf(def).Elem().FieldByIndex(keys[at].field)
	err := setField(field, s.Values)
	if q, isQueue := any(def).(*Queue); isQueue && wanted == "trigger" {
		q.TriggerUnanswered = false // since someone has seen to it
	}
	if err == nil && wanted == "key_window" && field.IsZero() {
		err = checkKeyWindow(0) // which would later pass for the default
	}
	if err != nil {
		return fmt.Errorf("%s: %w", wanted, err)
	}
	return nil
}

func setField(field reflect.Value, values []string) error {
	if field.Type() == reflect.TypeFor[Addresses]() {
		values = []string{strings.Join(values, ", ")}
	}
	if field.Kind() != reflect.Slice {
		if len(values) != 1 {
			return fmt.Errorf("takes one value, not a list of %d", len(values))
		}
		return setValue(field, values[0])
	}
	field.SetZero()
	for _, text := range values {
		if text == "" && len(values) == 1 {
			break // which is how a flag empties a list
		}
		item := reflect.New(field.Type().Elem()).Elem()
		if err := setValue(item, text); err != nil {
			return err
		}
		field.Set(reflect.Append(field, item))
	}
	return nil
}

func setValue(field reflect.Value, text string) (err error) {
	text = strings.TrimSpace(text)
	if field.Kind() == reflect.Pointer {
		if field.SetZero(); text == "" {
			return nil
		}
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	switch v := field.Addr().Interface().(type) {
	case *sysv.Key:
		if *v = sysv.Private; text == "" {
			break
		}
		if err = v.UnmarshalText([]byte(text)); err == nil && *v == sysv.Private {
			err = errors.New("0 is IPC_PRIVATE, which names no queue: give the queue's id instead")
		}
	case *Mode:
		*v, err = parseMode(text)
	case *FtokID:
		*v, err = parseFtokID(text)
	case *Size:
		*v, err = parseSize(text)
	case encoding.TextUnmarshaler:
		err = v.UnmarshalText([]byte(text))
	case *int64:
		if *v, err = strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64); err != nil {
			err = fmt.Errorf("%q is not a whole number", text)
		}
	case *bool:
		if *v, err = strconv.ParseBool(text); err != nil {
			err = fmt.Errorf("%q is neither true nor false", text)
		}
	case *QueueType, *DeliveryMode, *Usage, *ChannelType, *Protocol, *Layout, *Privilege, *Order, *IfFull,
		*TriggerType:
		field.SetString(strings.ToLower(text))
	case *secure.Peer:
		if *v = secure.Peer(text); v.IsPin() {
			*v = secure.Peer(strings.ToLower(text))
		}
	default:
		field.SetString(text)
	}
	return err
}

// Nearest returns the candidate that word is most likely a slip for, or "".
func Nearest(word string, candidates iter.Seq[string]) string {
	return suggest.Nearest(word, candidates)
}

// Settings returns those that make def out of defaults.
func Settings[T Definition](def, defaults T) (settings []Setting) {
	for _, key := range differences(def, defaults) {
		settings = append(settings, Setting{key.Name, Get(def, key.Name)})
	}
	return settings
}

// Get returns a key's value as Set takes it.
func Get[T Definition](def T, name string) []string {
	keys := Keys[T]()
	return fieldTexts(def, keys[slices.IndexFunc(keys, func(k Key) bool { return k.Name == name })])
}
