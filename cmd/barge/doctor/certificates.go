package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/bargemq/barge/config"
)

func (e *exam) certificates() {
	secured, seen := e.catalog.Secured(), map[config.Certificates]bool{}
	for _, name := range slices.Sorted(maps.Keys(secured)) {
		if certificates := secured[name]; !seen[certificates] {
			seen[certificates] = true
			e.certificatesOf(name, certificates)
		}
	}
	e.otherwiseOK("no listener or channel uses TLS")
}

func (e *exam) certificatesOf(name string, certificates config.Certificates) {
	files := certificates.Files(e.Dir)
	keys, err := files.Load()
	missing, _ := errors.AsType[*fs.PathError](err)
	switch {
	case e.Running == nil && errors.Is(err, fs.ErrNotExist) && missing.Path == e.Dir.OwnKey():
		e.ok("%s will use the key that the manager makes when it starts", name)
	case err != nil:
		e.report(Attention, fmt.Sprintf("%s: %v", name, err), "replace the file, or correct its path in the definition")
	default:
		troubles := files.Troubles(time.Now())
		for _, trouble := range troubles {
			e.advised(Attention, name+": "+trouble)
		}
		if len(troubles) == 0 {
			e.ok("%s has a certificate until %s", name, keys.Own.Leaf.NotAfter.Format(time.DateOnly))
		}
	}
}
