// Package codec reads and writes the types of AMQP 1.0.
//
// A [Value] is a slice of the bytes that it came in, so reading allocates nothing, whatever sizes those claim.
package codec

// A Code is the first byte of a value. Its high four bits say how the value is laid out.
type Code byte

// The codes.
const (
	Described Code = 0x00

	Null   Code = 0x40
	True   Code = 0x41
	False  Code = 0x42
	Uint0  Code = 0x43
	Ulong0 Code = 0x44
	List0  Code = 0x45

	Ubyte      Code = 0x50
	Byte       Code = 0x51
	SmallUint  Code = 0x52
	SmallUlong Code = 0x53
	SmallInt   Code = 0x54
	SmallLong  Code = 0x55
	Boolean    Code = 0x56

	Ushort Code = 0x60
	Short  Code = 0x61

	Uint      Code = 0x70
	Int       Code = 0x71
	Float     Code = 0x72
	Char      Code = 0x73
	Decimal32 Code = 0x74

	Ulong     Code = 0x80
	Long      Code = 0x81
	Double    Code = 0x82
	Timestamp Code = 0x83
	Decimal64 Code = 0x84

	Decimal128 Code = 0x94
	UUID       Code = 0x98

	Binary8  Code = 0xa0
	String8  Code = 0xa1
	Symbol8  Code = 0xa3
	Binary32 Code = 0xb0
	String32 Code = 0xb1
	Symbol32 Code = 0xb3

	List8   Code = 0xc0
	Map8    Code = 0xc1
	List32  Code = 0xd0
	Map32   Code = 0xd1
	Array8  Code = 0xe0
	Array32 Code = 0xf0
)

// A Kind is a type, whichever code it is written with. Numbers of different widths share one.
type Kind uint8

// The kinds.
const (
	noKind Kind = iota
	NullKind
	BoolKind
	UnsignedKind
	SignedKind
	BinaryKind
	StringKind
	SymbolKind
	ListKind
	MapKind
	ArrayKind
	OtherKind
)

var kinds = [256]Kind{
	Null: NullKind,
	True: BoolKind, False: BoolKind, Boolean: BoolKind,
	Ubyte: UnsignedKind, Ushort: UnsignedKind, Uint0: UnsignedKind, SmallUint: UnsignedKind, Uint: UnsignedKind,
	Ulong0: UnsignedKind, SmallUlong: UnsignedKind, Ulong: UnsignedKind,
	Byte: SignedKind, Short: SignedKind, SmallInt: SignedKind, Int: SignedKind,
	SmallLong: SignedKind, Long: SignedKind, Timestamp: SignedKind,
	Binary8: BinaryKind, Binary32: BinaryKind,
	String8: StringKind, String32: StringKind,
	Symbol8: SymbolKind, Symbol32: SymbolKind,
	List0: ListKind, List8: ListKind, List32: ListKind,
	Map8: MapKind, Map32: MapKind,
	Array8: ArrayKind, Array32: ArrayKind,
	Float: OtherKind, Double: OtherKind, Char: OtherKind, UUID: OtherKind,
	Decimal32: OtherKind, Decimal64: OtherKind, Decimal128: OtherKind,
}

// Kind returns the kind of the values that c begins.
func (c Code) Kind() Kind { return kinds[c] }

// Width returns the length of the payload, if that is fixed.
func (c Code) Width() int { return [16]int{5: 1, 6: 2, 7: 4, 8: 8, 9: 16}[c>>4] }

// sizeWidth returns the length of the payload's size, and of any count in it. It is 0 if there is none.
func (c Code) sizeWidth() int { return [16]int{0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}[c>>4] }
