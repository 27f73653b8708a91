package codec

// A Descriptor says what a described value is.
type Descriptor uint64

// The descriptors that Barge knows. Any other reads as Unknown.
const (
	Unknown Descriptor = 0

	Open        Descriptor = 0x10
	Begin       Descriptor = 0x11
	Attach      Descriptor = 0x12
	Flow        Descriptor = 0x13
	Transfer    Descriptor = 0x14
	Disposition Descriptor = 0x15
	Detach      Descriptor = 0x16
	End         Descriptor = 0x17
	Close       Descriptor = 0x18
	Error       Descriptor = 0x1d

	Received Descriptor = 0x23
	Accepted Descriptor = 0x24
	Rejected Descriptor = 0x25
	Released Descriptor = 0x26
	Modified Descriptor = 0x27
	Source   Descriptor = 0x28
	Target   Descriptor = 0x29

	Coordinator        Descriptor = 0x30
	Declare            Descriptor = 0x31
	Discharge          Descriptor = 0x32
	Declared           Descriptor = 0x33
	TransactionalState Descriptor = 0x34

	SASLMechanisms Descriptor = 0x40
	SASLInit       Descriptor = 0x41
	SASLChallenge  Descriptor = 0x42
	SASLResponse   Descriptor = 0x43
	SASLOutcome    Descriptor = 0x44

	Header                Descriptor = 0x70
	DeliveryAnnotations   Descriptor = 0x71
	MessageAnnotations    Descriptor = 0x72
	Properties            Descriptor = 0x73
	ApplicationProperties Descriptor = 0x74
	Data                  Descriptor = 0x75
	Sequence              Descriptor = 0x76
	BodyValue             Descriptor = 0x77
	Footer                Descriptor = 0x78

	NoLocalFilter  Descriptor = 0x468C_00000003
	SelectorFilter Descriptor = 0x468C_00000004
)

// names may be sent in place of the numbers.
var names = map[Descriptor]string{
	Open: "amqp:open:list", Begin: "amqp:begin:list", Attach: "amqp:attach:list", Flow: "amqp:flow:list",
	Transfer: "amqp:transfer:list", Disposition: "amqp:disposition:list", Detach: "amqp:detach:list",
	End: "amqp:end:list", Close: "amqp:close:list", Error: "amqp:error:list",

	Received: "amqp:received:list", Accepted: "amqp:accepted:list", Rejected: "amqp:rejected:list",
	Released: "amqp:released:list", Modified: "amqp:modified:list",
	Source: "amqp:source:list", Target: "amqp:target:list",

	Coordinator: "amqp:coordinator:list", Declare: "amqp:declare:list", Discharge: "amqp:discharge:list",
	Declared: "amqp:declared:list", TransactionalState: "amqp:transactional-state:list",

	SASLMechanisms: "amqp:sasl-mechanisms:list", SASLInit: "amqp:sasl-init:list",
	SASLChallenge: "amqp:sasl-challenge:list", SASLResponse: "amqp:sasl-response:list",
	SASLOutcome: "amqp:sasl-outcome:list",

	Header: "amqp:header:list", DeliveryAnnotations: "amqp:delivery-annotations:map",
	MessageAnnotations: "amqp:message-annotations:map", Properties: "amqp:properties:list",
	ApplicationProperties: "amqp:application-properties:map", Data: "amqp:data:binary",
	Sequence: "amqp:amqp-sequence:list", BodyValue: "amqp:amqp-value:*", Footer: "amqp:footer:map",

	NoLocalFilter: "apache.org:no-local-filter:list", SelectorFilter: "apache.org:selector-filter:string",
}

func (d Descriptor) String() string {
	name, known := names[d]
	if !known {
		return "a value of an unknown type"
	}
	return name
}

func descriptorOf(v Value) Descriptor {
	if v.Kind() == UnsignedKind {
		return Descriptor(v.Uint())
	}
	for d, name := range names {
		if v.Is(name) {
			return d
		}
	}
	return Unknown
}
