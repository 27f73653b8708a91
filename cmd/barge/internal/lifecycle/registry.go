package lifecycle

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/bargemq/barge/cmd/barge/internal/display"
	"github.com/bargemq/barge/cmd/barge/internal/exit"
	"github.com/bargemq/barge/cmd/barge/internal/prompt"
	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/control"
	"github.com/bargemq/barge/ipc/home"
)

// prepareRegistry asks a registry file's questions now, since the manager will have no terminal.
func prepareRegistry(dir home.Dir, path string) (control.Start, error) {
	var start control.Start
	file, err := config.ReadFile(path, config.Registry)
	if err != nil {
		return start, err
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return start, exit.Usagef(
			"--registry %s is not an ordinary file, which the manager could read again: save it as one", path)
	}
	stored, _ := os.ReadDir(dir.Data())
	for _, q := range file.Prompts() {
		if len(stored) > 0 && !dir.Running() && prompt.Interactive() && prompt.Replace(q, "its messages") {
			start.Agreed = append(start.Agreed, q.Object)
		}
	}
	start.Registry, err = filepath.Abs(path)
	return start, err
}

// reportRegistry says what a start's registry file has changed. It returns false if the manager left no record.
func reportRegistry(dir home.Dir, asJSON bool) bool {
	text, err := os.ReadFile(dir.StartReport())
	if err != nil {
		return false
	}
	var result admin.Changed
	if err := json.Unmarshal(text, &result); err != nil {
		return false
	}
	_ = display.Changes(result, asJSON) // the exit status says only how the start went
	return true
}
