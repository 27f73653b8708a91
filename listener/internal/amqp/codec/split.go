package codec

import (
	"errors"
	"fmt"
	"math"
)

// Limits on a value.
const (
	MaxDepth = 32
	// maxEmpty bounds an array whose elements take no bytes, for the sake of whoever decodes it next.
	maxEmpty = 1024
)

var (
	// ErrShort means that a value goes on past the bytes that hold it.
	ErrShort = errors.New("a value is cut short")
	errDeep  = fmt.Errorf("values are nested over %d deep", MaxDepth)
	errCount = errors.New("a list, map or array does not hold as many values as it says")
)

// Split returns the first value in data, once it has checked all of it, and what follows.
func Split(data []byte) (v Value, rest []byte, err error) {
	rest, err = check(data, 0)
	if err != nil {
		return nil, nil, err
	}
	end := len(data) - len(rest)
	return data[:end:end], rest, nil
}

// check returns what follows a value.
func check(data []byte, depth int) (rest []byte, err error) {
	code, data, err := checkConstructor(data, depth)
	if err != nil {
		return nil, err
	}
	return checkPayload(code, data, depth)
}

func checkConstructor(data []byte, depth int) (code Code, rest []byte, err error) {
	switch {
	case depth > MaxDepth:
		return 0, nil, errDeep
	case len(data) == 0:
		return 0, nil, ErrShort
	case Code(data[0]) != Described:
		return Code(data[0]), data[1:], nil
	}
	rest, err = check(data[1:], depth+1)
	if err != nil {
		return 0, nil, err
	}
	return checkConstructor(rest, depth+1)
}

func checkPayload(code Code, data []byte, depth int) (rest []byte, err error) {
	start, end, err := bounds(code, data)
	switch {
	case err != nil:
		return nil, err
	case end > len(data):
		return nil, ErrShort
	case code >= List8:
		err = checkElements(code, data[start:end], depth+1)
	}
	return data[end:], err
}

func checkElements(code Code, payload []byte, depth int) (err error) {
	width := code.sizeWidth()
	if len(payload) < width {
		return ErrShort
	}
	count := number(payload[:width])
	rest := payload[width:]
	if count > uint64(max(len(rest), maxEmpty)) || code.Kind() == MapKind && count%2 == 1 {
		return errCount
	}
	isArray := code.Kind() == ArrayKind
	var element Code
	if isArray && (count > 0 || len(rest) > 0) {
		element, rest, err = checkConstructor(rest, depth)
	}
	if isArray && element.Kind() != noKind && element < Ubyte {
		count = 0 // there is nothing to check
	}
	for ; count > 0 && err == nil; count-- {
		if isArray {
			rest, err = checkPayload(element, rest, depth)
		} else {
			rest, err = check(rest, depth)
		}
	}
	if err == nil && len(rest) > 0 {
		return errCount
	}
	return err
}

// bounds says where a payload is in what follows its code. Its end may be past the data's.
func bounds(code Code, data []byte) (start, end int, err error) {
	start = code.sizeWidth()
	switch {
	case code.Kind() == noKind:
		return 0, 0, fmt.Errorf("%#x is not the code of a type", byte(code))
	case start > len(data):
		return 0, 0, ErrShort
	}
	size := min(number(data[:start]), math.MaxInt32-4) // which is past any limit, and fits any int
	return start, start + int(size) + code.Width(), nil
}

func number(bigEndian []byte) (n uint64) {
	for _, b := range bigEndian {
		n = n<<8 | uint64(b)
	}
	return n
}

// An Outline is what the start of a described value says of it.
type Outline struct {
	Descriptor Descriptor
	// Code is that of what is described, which is at CodeAt.
	Code   Code
	CodeAt int
	// Start and End are those of the payload.
	Start, End int
}

// OutlineOf reads the start of a described value, whose payload need not be there.
func OutlineOf(data []byte) (Outline, error) {
	if len(data) == 0 || Code(data[0]) != Described {
		return Outline{}, errors.New("a value has no descriptor")
	}
	descriptor, described, err := Split(data[1:])
	if err != nil {
		return Outline{}, err
	}
	code, rest, err := checkConstructor(described, 1)
	if err != nil {
		return Outline{}, err
	}
	start, end, err := bounds(code, rest)
	at := len(data) - len(rest)
	return Outline{
		Descriptor: descriptorOf(descriptor), Code: Code(described[0]), CodeAt: len(data) - len(described),
		Start: at + start, End: at + end,
	}, err
}
