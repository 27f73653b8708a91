package wire

// A Descriptor is the part of a Header that only the MQI has: what is left of an MQMD.
type Descriptor struct {
	ReportOptions ReportOptions
	// StatedUser and StatedTime are context that a program has set or passed on. The time is YYYYMMDDHHMMSSTH.
	StatedUser, StatedTime string
	MayBeSegmented         bool
}

// ReportOptions are an MQMD's Report.
type ReportOptions uint32

// These shape a report. The events that are asked for are a message's Reports.
const (
	PassCorrelID ReportOptions = 0x40
	PassID       ReportOptions = 0x80
)

// WithData reports whether the report of an event is to have the start of the message's body.
func (o ReportOptions) WithData(event Reports) bool {
	switch event {
	case OnArrival:
		return o&0x200 != 0
	case OnDelivery:
		return o&0x1000 != 0
	case OnExpiry:
		return o&0x400000 != 0
	default:
		return o&0x2000000 != 0
	}
}

func (d *Descriptor) appendDescriptor(dst []byte) []byte {
	dst = appendNumber(dst, tagReportOptions, uint32(d.ReportOptions))
	dst = appendField(dst, tagStatedUser, d.StatedUser)
	dst = appendField(dst, tagStatedTime, d.StatedTime)
	if d.MayBeSegmented {
		dst = appendNumber(dst, tagMayBeSegmented, 1)
	}
	return dst
}

// DropStatedUser gives m a header without one, if it has one.
func (m *Message) DropStatedUser() {
	if m.field(tagStatedUser) != nil {
		m.Header = m.headerWithout(tagStatedUser)
	}
}
