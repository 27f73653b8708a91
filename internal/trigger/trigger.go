// Package trigger has the layouts of a trigger message: IBM MQ's MQTM, which a manager puts on an
// initiation queue, and its MQTMC2, which a monitor gives to the program that it starts.
//
//	MQTM    "TM  " | version 4 | queue 48 | process 48 | data 64 | type 4 | command 256 | environment 128 | user 128
//	MQTMC2  "TMC " | "   2"    | the same, with blanks for the type                                   | manager 48
//
// Text is padded with blanks, and an MQTM's numbers are in the byte order of the machine that made it.
package trigger

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
)

// What marks a trigger message.
const (
	Format = "MQTRIG"
	// User is that of the ones that the manager has made itself. No message keeps it across a channel.
	User = "(manager)"
)

// The widths of the fields, in bytes.
const (
	MaxName    = 48
	MaxData    = 64
	MaxCommand = 256
	MaxText    = 128

	numberWidth = 4
	// Length is that of an MQTM.
	Length = len(structID) + 2*numberWidth + 2*MaxName + MaxData + MaxCommand + 2*MaxText
)

// Unix is the type of a program that a shell can start.
const Unix = 6

const (
	structID = "TM  "
	version  = 1
)

// A Message says which queue needs which program.
type Message struct {
	Queue, Process, Data string
	ApplicationType      uint32
	Command              string
	EnvironmentData      string
	UserData             string
}

// Encoding returns IBM MQ's number for the byte order of this machine.
func Encoding() uint32 {
	const bigEndian, littleEndian = 273, 546
	if binary.NativeEndian.Uint16([]byte{0, 1}) == 1 {
		return bigEndian
	}
	return littleEndian
}

// Encode returns the MQTM.
func (m Message) Encode() []byte {
	body := binary.NativeEndian.AppendUint32([]byte(structID), version)
	return m.appendFields(body, binary.NativeEndian.AppendUint32(nil, m.ApplicationType))
}

// Argument returns the MQTMC2.
func (m Message) Argument(manager string) string {
	text := m.appendFields([]byte("TMC    2"), appendPadded(nil, "", numberWidth))
	return string(appendPadded(text, manager, MaxName))
}

func (m Message) appendFields(dst, applicationType []byte) []byte {
	dst = appendPadded(dst, m.Queue, MaxName)
	dst = appendPadded(dst, m.Process, MaxName)
	dst = appendPadded(dst, m.Data, MaxData)
	dst = append(dst, applicationType...)
	dst = appendPadded(dst, m.Command, MaxCommand)
	dst = appendPadded(dst, m.EnvironmentData, MaxText)
	return appendPadded(dst, m.UserData, MaxText)
}

func appendPadded(dst []byte, text string, width int) []byte {
	text = text[:min(len(text), width)]
	return append(append(dst, text...), strings.Repeat(" ", width-len(text))...)
}

var errMalformed = errors.New("it is not an MQTM of version 1")

// Decode reads an MQTM in either byte order.
func Decode(body []byte) (m Message, err error) {
	if len(body) != Length || !bytes.HasPrefix(body, []byte(structID)) {
		return m, errMalformed
	}
	fields := bytes.NewBuffer(body[len(structID):])
	var order binary.ByteOrder
	switch stated := fields.Next(numberWidth); {
	case binary.LittleEndian.Uint32(stated) == version:
		order = binary.LittleEndian
	case binary.BigEndian.Uint32(stated) == version:
		order = binary.BigEndian
	default:
		return m, errMalformed
	}
	text := func(width int) string {
		field, _, _ := strings.Cut(string(fields.Next(width)), "\x00")
		return strings.TrimRight(field, " ")
	}
	m.Queue = text(MaxName)
	m.Process = text(MaxName)
	m.Data = text(MaxData)
	m.ApplicationType = order.Uint32(fields.Next(numberWidth))
	m.Command = text(MaxCommand)
	m.EnvironmentData = text(MaxText)
	m.UserData = text(MaxText)
	return m, nil
}
