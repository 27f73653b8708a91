package wire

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
