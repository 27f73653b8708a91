package message

// Annotations that Barge reads or writes.
const (
	// Each JMS client says what kind of message it sends.
	jmsKindAnnotation = "x-opt-jms-msg-type"
	// These two say whether an address is a topic's.
	jmsToAnnotation      = "x-opt-jms-dest"
	jmsReplyToAnnotation = "x-opt-jms-reply-to"

	deliveryTimeAnnotation  = "x-opt-delivery-time"
	deliveryDelayAnnotation = "x-opt-delivery-delay"

	deadLetterAnnotation = "x-opt-barge-dead-letter"
	// usedKeyAnnotation repeats a message's key. If a program sends the message on, the key does not act again.
	usedKeyAnnotation = "x-opt-barge-used-key"
)

// The kinds of address, in JMS's annotations.
const (
	jmsQueue          = 0
	jmsTopic          = 1
	jmsTemporaryTopic = 3
)

// Properties that stand for fields. Selectors know them by the same names.
const (
	subjectProperty = "JMSType"
	typeProperty    = "BargeType"
)

// sectionsType is the content type of a body that is neither text nor bytes, and so is kept as AMQP encodes it.
const sectionsType = "application/x-amqp-body"

const (
	bytesType       = "application/octet-stream"
	utf8CCSID       = 1208
	defaultPriority = 4
)
