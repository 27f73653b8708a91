package sysv

import (
	"os/user"
	"strconv"
)

// UserName returns a user's name, or its number if it has none.
func UserName(uid uint32) string {
	number := strconv.FormatUint(uint64(uid), 10)
	if u, err := user.LookupId(number); err == nil {
		return u.Username
	}
	return number
}
