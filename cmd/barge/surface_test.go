package main

import (
	"cmp"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

var add = flag.Bool("add", false, "add what is new to testdata/surface.txt")

// TestNothingThatProgramsUseDisappears keeps a list of the commands, flags, JSON fields,
// keys, reason codes and Go API. Once released, a line is there for good.
func TestNothingThatProgramsUseDisappears(t *testing.T) {
	const path = "testdata/surface.txt"
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var s surface
	s.addCommand(new(app).root())
	require.NoError(t, filepath.WalkDir("../..", s.addFile))
	s.requireNoIPC(t)
	promised := slices.Collect(strings.Lines(string(text)))
	without := func(all, some []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(some, line) })
	}
	require.Empty(t, without(promised, s), "these have gone or changed")
	if *add {
		slices.Sort(s)
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(slices.Compact(s), "")), 0o644))
		return
	}
	require.Empty(t, without(s, promised), "these are new: if they are to be kept for good, run this test with -add")
}

// listedAs gives the name under which the list knows a struct that has since been moved or renamed.
// Programs see only its JSON, so its lines stay as they were released.
var listedAs = map[string]string{
	"backup.report":            "main.storeReport",
	"bench.result":             "main.benchResult",
	"configfile.record":        "qmgr.applied",
	"console.link":             "main.consoleLink",
	"definitions.checkProblem": "main.checkProblem",
	"definitions.checkReport":  "main.checkReport",
	"health.diagnosis":         "main.diagnosis",
	"hostqueue.details":        "main.hostQueueJSON",
	"hostqueue.removal":        "main.removal",
	"hostqueue.totals":         "main.showSummary()",
	"httpapi.ControlOptions":   "web.controlOptions",
	"httpapi.ListedMessage":    "web.listedMessage",
	"httpapi.MoveOptions":      "web.moveOptions",
	"httpapi.SignInOptions":    "web.signInOptions",
	"httpcall.Refusal":         "web.refusal",
	"mqrest.ErrorEntry":        "web.restError",
	"mqrest.Errors":            "web.restErrors",
	"mqrest.List":              "web.restList",
	"mqrest.Listed":            "web.restListed",
	"produce.putReport":        "main.putReport",
}

type surface []string

func (s *surface) add(format string, args ...any) { *s = append(*s, fmt.Sprintf(format+"\n", args...)) }

// requireNoIPC keeps the packages that may change out of the API that may not.
func (s *surface) requireNoIPC(t *testing.T) {
	packages, err := os.ReadDir("../../ipc")
	require.NoError(t, err)
	for _, line := range *s {
		for _, p := range packages {
			require.False(t, strings.HasPrefix(line, "go ") && strings.Contains(line, p.Name()+"."), "ipc/%s is exposed by %s", p.Name(), line)
		}
	}
}

func (s *surface) addCommand(command *cobra.Command) {
	s.add("%s", command.CommandPath())
	command.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if s.add("%s --%s", command.CommandPath(), f.Name); f.Shorthand != "" {
			s.add("%s -%s", command.CommandPath(), f.Shorthand)
		}
	})
	for _, member := range command.Commands() {
		s.addCommand(member)
	}
}

func (s *surface) addFile(path string, entry fs.DirEntry, err error) error {
	if entry.IsDir() && (entry.Name() == "test" || entry.Name() != ".." && strings.HasPrefix(entry.Name(), ".")) {
		return fs.SkipDir
	}
	if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
		return err
	}
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	isClient := file.Name.Name == "client"
	owner := file.Name.Name // of a struct, which may have no name of its own
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if receiver := typesOf(node.Recv); isClient && node.Name.IsExported() && (node.Recv == nil || ast.IsExported(strings.TrimLeft(receiver, "*"))) {
				s.add("go (%s) %s(%s) %s", receiver, node.Name, typesOf(node.Type.Params), typesOf(node.Type.Results))
			}
			owner = file.Name.Name + "." + node.Name.Name + "()"
			return !isClient
		case *ast.TypeSpec:
			if owner = file.Name.Name + "." + node.Name.Name; isClient && node.Name.IsExported() {
				s.addType(node)
			}
		case *ast.StructType:
			s.addJSON(owner, node)
		case *ast.GenDecl:
			s.addValues(node, isClient)
		}
		return true
	})
	return nil
}

func typesOf(fields *ast.FieldList) string {
	var all []string
	for i := 0; fields != nil && i < len(fields.List); i++ {
		all = append(all, slices.Repeat([]string{types.ExprString(fields.List[i].Type)}, max(len(fields.List[i].Names), 1))...)
	}
	return strings.Join(all, ", ")
}

func (s *surface) addType(spec *ast.TypeSpec) {
	structure, isStruct := spec.Type.(*ast.StructType)
	if !isStruct {
		s.add("go %s %s", spec.Name, types.ExprString(spec.Type))
		return
	}
	s.add("go %s", spec.Name)
	for _, field := range structure.Fields.List {
		for _, name := range field.Names {
			if name.IsExported() {
				s.add("go %s.%s %s", spec.Name, name, types.ExprString(field.Type))
			}
		}
	}
}

func jsonName(field *ast.Field) (name string) {
	if field.Tag != nil {
		name, _, _ = strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json"), ",")
	}
	return name
}

// addJSON lists a struct's fields, and the structs whose fields it takes in.
func (s *surface) addJSON(owner string, structure *ast.StructType) {
	isJSON := slices.ContainsFunc(structure.Fields.List, func(field *ast.Field) bool { return jsonName(field) != "" })
	listed := cmp.Or(listedAs[owner], owner)
	for _, field := range structure.Fields.List {
		if name := jsonName(field); name != "" && name != "-" {
			s.add("json %s.%s", listed, name)
		} else if isJSON && name == "" && len(field.Names) == 0 {
			s.add("json %s embeds %s", listed, embeddedAs(owner, types.ExprString(field.Type)))
		}
	}
}

// embeddedAs returns the name under which the list knows a type that owner embeds.
// The list leaves out the package where the two share it.
func embeddedAs(owner, embedded string) string {
	qualified := embedded
	if !strings.Contains(embedded, ".") {
		ownPackage, _, _ := strings.Cut(owner, ".")
		qualified = ownPackage + "." + embedded
	}
	listedPackage, _, _ := strings.Cut(cmp.Or(listedAs[owner], owner), ".")
	return strings.TrimPrefix(cmp.Or(listedAs[qualified], qualified), listedPackage+".")
}

func (s *surface) addValues(group *ast.GenDecl, isClient bool) {
	for place, spec := range group.Specs {
		spec, isValue := spec.(*ast.ValueSpec)
		for i := 0; isValue && i < len(spec.Names); i++ {
			value := fmt.Sprint("the one at ", place) // of a run of iota
			if i < len(spec.Values) {
				value = types.ExprString(spec.Values[i])
			}
			switch kind, _ := spec.Type.(*ast.Ident); {
			case isClient && spec.Names[i].IsExported() && group.Tok == token.CONST:
				s.add("go %s = %s", spec.Names[i], value)
			case isClient && spec.Names[i].IsExported():
				s.add("go %s", spec.Names[i])
			case kind != nil && (kind.Name == "Reason" || kind.Name == "Verb") && i < len(spec.Values):
				s.add("%s %s", strings.ToLower(kind.Name), value)
			}
		}
	}
}
