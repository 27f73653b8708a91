package wire

import "hash/fnv"

// Unpadded returns a correlation id without the NULs at its end. IBM MQ's programs pad each to 24 bytes, so two
// that differ only in those are the same. It keeps the first byte, since an empty id stands for none.
func Unpadded[T ~string | ~[]byte](id T) T {
	for len(id) > 1 && id[len(id)-1] == 0 {
		id = id[:len(id)-1]
	}
	return id
}

// SameCorrelID reports whether two correlation ids differ in nothing but their padding.
func SameCorrelID[A, B ~string | ~[]byte](a A, b B) bool {
	return string(Unpadded(a)) == string(Unpadded(b))
}

// ShortID returns an id as an MQI program sees it, but for the padding. One that does not fit in 24 bytes
// is its first 16 and then its FNV-1a, since such ids often differ only at the end.
func ShortID(id []byte) []byte {
	const kept = 16
	id = Unpadded(id)
	if len(id) <= len(MessageID{}) {
		return id
	}
	sum := fnv.New64a()
	_, _ = sum.Write(id) // which cannot fail
	return sum.Sum(id[:kept:kept])
}
