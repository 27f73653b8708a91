package estate

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/bargemq/barge/config"
	"github.com/bargemq/barge/internal/attention"
	"github.com/bargemq/barge/ipc/admin"
	"github.com/bargemq/barge/qmgr/internal/define"
	"github.com/bargemq/barge/qmgr/internal/state"
)

// A site keeps the files that it has been assigned, and applies them again after any change to its definitions.

// assignedFiles are all that a site is to have.
type assignedFiles struct {
	Digest string        `json:"digest"`
	By     string        `json:"by"`
	Texts  []config.Text `json:"texts"`
	DryRun bool          `json:"dry_run,omitempty"`
}

// assignedState is what has come of them.
type assignedState struct {
	Digest  string    `json:"digest"`
	Problem string    `json:"problem,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

// An assigner is the define.Author of assigned files.
type assigner struct {
	es     *Estate
	errand *Errand
}

func (a assigner) Unlimited() bool    { return true }
func (a assigner) ForErrand() *Errand { return a.errand }

func (a assigner) Authorised() error {
	if a.es.privilegeOf(a.errand.From) != config.Unlimited || a.es.roleOf(a.errand.From) != inviter {
		return a.es.errNoConsent(a.errand.From, config.Unlimited)
	}
	return nil
}

// takeAssigned answers head office, without the lock.
func (es *Estate) takeAssigned(from string, files assignedFiles) ([]json.RawMessage, error) {
	es.changing.Lock()
	defer es.changing.Unlock()
	files.Digest = clip(files.Digest, maxReportedName)
	files.By = clip(files.By, maxReportedName)
	var err error
	es.locked(func() { err = assigner{es, &Errand{From: from}}.Authorised() })
	if err != nil {
		return nil, err
	}
	if files.DryRun {
		return asItems(es.applyAssigned(from, files)), nil
	}
	defer es.poke()
	size := len(asItems(files)[0])
	es.locked(func() {
		es.State.SetMemo(state.MemoAssignedFiles.Of(from), nil)
		err = es.roomForMemos(size)
		if other := es.assignerName(); other != "" {
			err = fmt.Errorf("%s has assigned it definitions already, and only one manager may", other)
		}
		if err == nil && len(files.Texts) > 0 {
			writeMemo(es, state.MemoAssignedFiles.Of(from), files)
		}
		es.commitMemos()
	})
	d := admin.Differences{Error: fmt.Sprint(err)}
	if err == nil {
		d = es.applyAssigned(from, files)
	}
	es.locked(func() { es.noteAssigned(from, files.Digest, d.Error) })
	return asItems(admin.Differences{Error: d.Error}), nil
}

func (es *Estate) noteAssigned(from, digest, problem string) {
	key := state.MemoAssignedState.Of(from)
	before := readMemo[assignedState](es, key)
	now := assignedState{digest, clip(problem, maxReportedText/2), time.Now().Truncate(time.Second)}
	if before.Digest != now.Digest || before.Problem != now.Problem {
		writeMemo(es, key, now)
		es.commitMemos()
	}
}

// enforceAssigned undoes whatever has been done here to the assigned definitions, and tries again any that failed.
func (es *Estate) enforceAssigned() {
	es.changing.Lock()
	defer es.changing.Unlock()
	var from string
	var files assignedFiles
	es.locked(func() {
		from = es.assignerName()
		files = readMemo[assignedFiles](es, state.MemoAssignedFiles.Of(from))
	})
	if from != "" {
		d := es.applyAssigned(from, files)
		es.locked(func() { es.noteAssigned(from, files.Digest, d.Error) })
	}
}

// assignerName returns the head office whose files are in force, or "". There is one at most, since the files of two
// could undo each other for ever.
func (es *Estate) assignerName() string {
	for _, p := range es.partners {
		hasFiles := p.role == inviter && es.State.Memo(state.MemoAssignedFiles.Of(p.name)) != nil
		if hasFiles && (assigner{es, &Errand{From: p.name}}).Authorised() == nil {
			return p.name
		}
	}
	return ""
}

// applyAssigned applies them all or none.
func (es *Estate) applyAssigned(from string, files assignedFiles) (d admin.Differences) {
	var parsed []*config.File
	for _, text := range files.Texts {
		text.Format = config.TOML
		file, err := config.Parse([]config.Text{text})
		if err != nil {
			return admin.Differences{Error: err.Error()}
		}
		parsed = append(parsed, file)
	}
	by := assigner{es, &Errand{From: from, By: files.By, assigned: true}}
	result, err := es.definer.Apply(define.Edit{By: by, DryRun: files.DryRun, Make: func(draft *define.Draft) error {
		next := draft.Clone()
		assign(next, parsed)
		next.Manager.Name = draft.Manager.Name
		d.Changes = differences(draft.Catalog, next)
		draft.Apply(draft.Diff(next))
		return nil
	}})
	if err != nil {
		return admin.Differences{Error: err.Error()}
	}
	if !files.DryRun && len(result.Changes) > 0 {
		log := es.log.With().Str("user", config.SiteUser(from)).Str("from", files.By+" at "+from).Logger()
		define.LogChanges(log, result.Changes, "applied the assigned definitions")
	}
	d.Warnings = result.Warnings
	return d
}

// assign makes what is assigned in c match the files. With none, it stays as if commands had defined it,
// so that a head office that has lost its assignments deletes nothing.
func assign(c *config.Catalog, files []*config.File) {
	named := config.NewCatalog()
	for _, file := range files {
		file.CarryOut(c, nil)
		named.Apply(config.NewCatalog().Diff(file.Catalog))
	}
	keeps := len(files) == 0
	mark(c.Queues, named.Queues, keeps, func(def *config.Queue) *config.Source { return &def.Source })
	mark(c.Channels, named.Channels, keeps, func(def *config.Channel) *config.Source { return &def.Source })
	mark(c.Listeners, named.Listeners, keeps, func(def *config.Listener) *config.Source { return &def.Source })
	mark(c.Subscriptions, named.Subscriptions, keeps,
		func(def *config.Subscription) *config.Source { return &def.Source })
	mark(c.Processes, named.Processes, keeps, func(def *config.Process) *config.Source { return &def.Source })
	mark(c.Users, named.Users, keeps, func(def *config.User) *config.Source { return &def.Source })
	mark(c.Groups, named.Groups, keeps, func(def *config.Group) *config.Source { return &def.Source })
	mark(c.Grants, named.Grants, keeps, func(def *config.Grant) *config.Source { return &def.Source })
}

func mark[T config.Named](all, named config.Objects[T], keeps bool, source func(*T) *config.Source) {
	for key, def := range all {
		inFile := named[key]
		switch {
		case *source(&inFile) == config.FromFile:
			*source(&def) = config.Assigned
		case *source(&def) != config.Assigned:
			continue
		case keeps:
			*source(&def) = config.FromCommand
		default:
			delete(all, key)
			continue
		}
		all[key] = def
	}
}

// differences says what turns one catalog into the next, a key at a time.
func differences(c, next *config.Catalog) []string {
	return slices.Concat(
		keyDifferences("manager", c.Manager, next.Manager),
		objectDifferences("queue", c.Queues, next.Queues),
		objectDifferences("channel", c.Channels, next.Channels),
		objectDifferences("listener", c.Listeners, next.Listeners),
		objectDifferences("subscription", c.Subscriptions, next.Subscriptions),
		objectDifferences("process", c.Processes, next.Processes),
		objectDifferences("user", c.Users, next.Users),
		objectDifferences("group", c.Groups, next.Groups),
		objectDifferences("grant to", c.Grants, next.Grants))
}

func objectDifferences[T config.Named](kind string, before, after config.Objects[T]) (lines []string) {
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if old, existed := before[key]; existed {
			lines = append(lines, keyDifferences(kind+" "+key, old, after[key])...)
		} else {
			lines = append(lines, "add "+kind+" "+key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(before)) {
		if _, stays := after[key]; !stays {
			lines = append(lines, "remove "+kind+" "+key)
		}
	}
	return lines
}

func keyDifferences[T config.Definition](object string, before, after T) (lines []string) {
	for _, setting := range config.Settings(after, before) {
		lines = append(lines, fmt.Sprintf("change %s of %s from %q to %q", setting.Key, object,
			strings.Join(config.Get(before, setting.Key), ", "), strings.Join(setting.Values, ", ")))
	}
	return lines
}

// ownTroubles are a site's, with what its head office has asked.
func (es *Estate) ownTroubles() (items []admin.AttentionItem) {
	for _, p := range es.partners {
		if p.role != inviter {
			continue
		}
		if assigned := readMemo[assignedState](es, state.MemoAssignedState.Of(p.name)); assigned.Problem != "" {
			items = append(items, attention.NotAssigned.Of(attention.Manager, assigned.Since,
				"the definitions that %s has assigned are not applied: %s: correct the file, and assign it again",
				p.name, assigned.Problem))
		}
		if t := readMemo[trial](es, state.MemoTrial.Of(p.name)); time.Since(t.UndoneAt) < undoNews {
			items = append(items, attention.ChangeUndone.Of(attention.Manager, t.UndoneAt, "%s", t.Outcome))
		}
	}
	return items
}
