package inbox

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/bargemq/barge/cmd/barge/internal/tree"
)

// siteFolder returns a name that is a site's alone, and is neither hidden nor a path.
// What would make it so is written as in a URL.
func siteFolder(origin string) string {
	var name strings.Builder
	for i, c := range []byte(origin) {
		if c <= ' ' || c > '~' || c == '/' || c == '%' || c == '.' && i == 0 {
			fmt.Fprintf(&name, "%%%02X", c)
		} else {
			name.WriteByte(c)
		}
	}
	if name.Len() == 0 || name.Len() > tree.MaxName { // no manager has such a name, but a partner can claim one
		return fmt.Sprintf("%%%%%x", sha256.Sum256([]byte(origin)))
	}
	return name.String()
}
