package harness

import "slices"

// The descriptors of a message's sections.
const (
	amqpHeader        = 0x70
	amqpAnnotations   = 0x72
	amqpProperties    = 0x73
	amqpAppProperties = 0x74
	amqpData          = 0x75
	amqpValue         = 0x77
)

// An AMQPMessage has the parts of a message that the tests use. It is always sent as durable.
type AMQPMessage struct {
	// Body is an amqp-value, unless it is a []byte, which is the data sections.
	Body any

	ID, CorrelationID, To, ReplyTo, Subject, GroupID string
	ContentType                                      AMQPSymbol
	Annotations, Properties                          AMQPMap
}

// An AMQPDelivery is a message that the listener sent.
type AMQPDelivery struct {
	AMQPMessage
	User          string
	FirstAcquirer bool
	DeliveryCount uint32

	id      uint32
	payload []byte
}

func (m AMQPMessage) encode() []byte {
	encoded := appendAMQP(nil, composite(amqpHeader, true))
	if m.Annotations != nil {
		encoded = appendAMQP(encoded, amqpDescribed{amqpAnnotations, m.Annotations})
	}
	encoded = appendAMQP(encoded, composite(amqpProperties, orNull(m.ID), nil, orNull(m.To), orNull(m.Subject),
		orNull(m.ReplyTo), orNull(m.CorrelationID), orNull(m.ContentType), nil, nil, nil, orNull(m.GroupID)))
	if m.Properties != nil {
		encoded = appendAMQP(encoded, amqpDescribed{amqpAppProperties, m.Properties})
	}
	_, isData := m.Body.([]byte)
	if isData {
		return appendAMQP(encoded, amqpDescribed{amqpData, m.Body})
	}
	return appendAMQP(encoded, amqpDescribed{amqpValue, m.Body})
}

// decode fills in a delivery whose last frame has come.
func (d *AMQPDelivery) decode() {
	for r := amqpReader(d.payload); len(r) > 0; {
		section := r.value().(amqpDescribed)
		switch section.code {
		case amqpHeader:
			d.FirstAcquirer = field[bool](section, 3)
			d.DeliveryCount = field[uint32](section, 4)
		case amqpAnnotations:
			d.Annotations = section.value.(AMQPMap)
		case amqpProperties:
			d.ID = field[string](section, 0)
			d.User = string(field[[]byte](section, 1))
			d.To = field[string](section, 2)
			d.Subject = field[string](section, 3)
			d.ReplyTo = field[string](section, 4)
			d.CorrelationID = field[string](section, 5)
			d.ContentType = field[AMQPSymbol](section, 6)
			d.GroupID = field[string](section, 10)
		case amqpAppProperties:
			d.Properties = section.value.(AMQPMap)
		case amqpData:
			earlier, _ := d.Body.([]byte)
			d.Body = slices.Concat(earlier, section.value.([]byte))
		case amqpValue:
			d.Body = section.value
		}
	}
}
