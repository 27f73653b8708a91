package qmgr

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/rs/zerolog"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/config/mqsc"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/ipc/wire"
	"github.com/bargemq/barge/qmgr/engine"
)

// declareAtStart applies barge.toml and the registry file that the manager was
// started with, together or not at all. It may have neither.
func (s *server) declareAtStart() error {
	file, err := mqsc.ReadFile(s.child.Dir.Config(), config.TOML)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // and what an earlier file declared stays
	}
	var registry *config.File
	if path := s.child.Start.Registry; path != "" && err == nil {
		registry, err = config.ReadFile(path, config.Registry)
	}
	var result admin.Changed
	if err == nil {
		result, err = s.declare(file, registry)
	}
	if err == nil {
		s.noteApplied(file)
		s.logDeclared("the start", result)
	}
	if err == nil && registry != nil {
		s.reportToStarter(result)
	}
	return asRefusal(err)
}

// reportToStarter uses a file, which the command can read even if the start goes on to fail.
func (s *server) reportToStarter(result admin.Changed) {
	text, err := json.Marshal(result)
	if err == nil {
		err = s.child.Dir.WithRoom(func() error { return os.WriteFile(s.child.Dir.StartReport(), text, 0o600) })
	}
	if err != nil {
		s.child.Log.Warn().Err(err).Msg("barge start cannot say what the registry file changed")
	}
}

func (s *server) reload() (admin.Changed, error) { return s.reloadFor(nil) }

// reloadFor takes nil if no command has asked.
func (s *server) reloadFor(by *call) (admin.Changed, error) {
	file, err := mqsc.ReadFile(s.child.Dir.Config(), config.TOML)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no %s to reload: write one", s.child.Dir.Config())
	}
	var result admin.Changed
	if err == nil {
		result, err = s.declareFor(by, file, nil)
	}
	if err != nil {
		s.noteRefused(err)
		return result, err
	}
	s.noteApplied(file)
	return result, nil
}

// declare takes nil for a file that is not there.
func (s *server) declare(file, registry *config.File) (admin.Changed, error) {
	return s.declareFor(nil, file, registry)
}

func (s *server) declareFor(by *call, file, registry *config.File) (admin.Changed, error) {
	var outcome config.Outcome
	result, err := s.define(&edit{by: by, make: func(d *draft) error {
		d.rewrite(func(next *config.Catalog) {
			if file != nil {
				next.Declare(file.Catalog)
			}
			if registry != nil {
				outcome = registry.CarryOut(next, s.child.Start.Agreed)
			}
		})
		d.Purge = outcome.Purges
		return nil
	}})
	if result.Warnings = append(result.Warnings, outcome.Warnings...); registry != nil {
		err = registry.Locate(err)
	}
	if file != nil {
		result.Warnings, err = slices.Concat(result.Warnings, file.Warnings, file.Ignored()), file.Locate(err)
	}
	return result, err
}

func (s *server) logDeclared(cause string, result admin.Changed) {
	logChanges(s.child.Log.With().Str("from", cause).Logger(), result.Changes, "applied barge.toml")
	for _, warning := range result.Warnings {
		s.child.Log.Warn().Str("warning", warning).Msg("check the definitions")
	}
}

// changesPerLine keeps lines readable, and few enough for a journal's rate limit.
const changesPerLine = 10

func logChanges(log zerolog.Logger, changes []string, message string) {
	if len(changes) <= changesPerLine {
		log.Info().Strs("changes", changes).Msg(message)
		return
	}
	for some := range slices.Chunk(changes, changesPerLine) {
		log.Info().Strs("changes", some).Int("of", len(changes)).Msg(message)
	}
}

// maxApplied allows for a largest file, and its encoding.
const maxApplied = 64 << 20

func (c call) addText() error {
	if c.text = append(c.text, c.Piece...); len(c.text) > maxApplied {
		c.text = nil
		return wire.Errorf(wire.BadDefinition, "the files take over %d MiB: apply fewer at once", maxApplied>>20)
	}
	return nil
}

func (c call) apply() (admin.Changed, error) {
	var texts []config.Text
	err := json.Unmarshal(c.text, &texts)
	if c.text = nil; err != nil {
		return admin.Changed{}, wire.Errorf(wire.ProtocolError, "the files are malformed: %v", err)
	}
	if at := slices.IndexFunc(texts, func(t config.Text) bool { return t.Format == config.MQSC }); at >= 0 {
		return admin.Changed{}, config.Problems{{Path: texts[at].Path, Text: "an MQSC script is not carried out whole or not at all, as the file that includes it is: apply it by itself"}}
	}
	file, err := config.Parse(texts)
	if err != nil {
		return admin.Changed{}, err
	}
	var outcome config.Outcome
	var questions []admin.Question
	var declared []string
	result, err := c.server.define(&edit{by: &c, dryRun: c.DryRun, make: func(d *draft) error {
		d.rewrite(func(next *config.Catalog) { outcome = file.CarryOut(next, c.Agreed) })
		questions = nil
		for _, question := range outcome.Questions {
			q := c.server.queueStatus(d.lock, question.Queue) // an administrator has none
			questions = append(questions, admin.Question{Question: question, Messages: q.Depth})
		}
		change, _ := d.Change()
		d.Purge, declared = outcome.Purges, change.Declared()
		return nil
	}})
	result.Questions, result.Warnings = questions, append(result.Warnings, outcome.Warnings...)
	for _, object := range declared {
		result = warnOfFile(result, config.FromFile, object)
	}
	return result, file.Locate(err)
}

func (c call) dump() error {
	var catalog *config.Catalog
	c.server.view(func(editor *engine.Editor) { catalog = editor.Clone() })
	text, omissions := mqsc.Dump(catalog, c.Format)
	var items []admin.Dumped
	for piece := range slices.Chunk([]byte(text), admin.MaxPiece) {
		items = append(items, admin.Dumped{Piece: piece})
	}
	for _, omission := range omissions {
		items = append(items, admin.Dumped{Omission: omission})
	}
	return reply(c, items...)
}
