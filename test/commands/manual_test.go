package commands

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/harness"
	"github.com/bargemq/barge/test/site"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	prompt       = regexp.MustCompile(`(?m)^\$ `)
)

// TestManual runs each page's console blocks, in order, in a scratch copy of the
// clone, with ports and keys of its own. In their output, ... stands for anything.
func TestManual(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(harness.Checkout + "/docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, harness.Checkout+"/README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		blocks := consoleBlock.FindAllStringSubmatch(string(text), -1)
		if len(blocks) == 0 {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			for _, program := range []string{"perl", "curl"} {
				if strings.Contains(string(text), "$ "+program) {
					harness.NeedProgram(t, program)
				}
			}
			private := privateAddresses()
			newShell := shellsFor(t, filepath.Base(page), private)
			for _, block := range blocks {
				for _, exchange := range prompt.Split(block[1], -1)[1:] {
					command, want, _ := strings.Cut(private.Replace(exchange), "\n")
					shell := newShell("exec 2>&1; " + command)
					require.Regexp(t, `(?s)\A`+strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".*")+`\z`,
						harness.Run(t, shell).Stdout, command)
				}
			}
		})
	}
}

// shellsFor returns what makes the shell for each of a page's commands.
func shellsFor(t *testing.T, page string, private *strings.Replacer) func(command string) *exec.Cmd {
	if page == "ibm-commands.md" { // whose managers are in the usual place
		return newOperator(t).shell
	}
	dir := scratchClone(t, private)
	return func(command string) *exec.Cmd {
		shell := exec.Command("sh", "-c", command)
		shell.Dir = dir
		shell.Env = append(os.Environ(), "BARGE_DIR="+dir+"/default", "no_proxy=*")
		return shell
	}
}

// privateAddresses gives the manual's ports free ones, on each loopback address that it uses.
func privateAddresses() *strings.Replacer {
	pairs := []string{"0x4d510", harness.FreeKey().String()[:7]}
	for _, port := range []string{":1414", ":1415", ":1416"} {
		free := site.FreeAddress()
		for host := range 4 {
			pairs = append(pairs, site.AddressAt(host, port), site.AddressAt(host, free))
		}
	}
	return strings.NewReplacer(pairs...)
}

func scratchClone(t *testing.T, private *strings.Replacer) string {
	dir := t.TempDir()
	for _, part := range []string{"docs", "client", "internal", "ipc"} {
		require.NoError(t, os.CopyFS(filepath.Join(dir, part), os.DirFS(filepath.Join(harness.Checkout, part))))
	}
	examples, err := filepath.Glob(dir + "/docs/examples/*.toml")
	copyModule := exec.Command("cp", harness.Checkout+"/go.mod", harness.Checkout+"/go.sum", dir)
	require.NoError(t, errors.Join(err, copyModule.Run()))
	for _, path := range examples {
		text, err := os.ReadFile(path)
		require.NoError(t, errors.Join(err, os.WriteFile(path, []byte(private.Replace(string(text))), 0o600)))
	}
	t.Cleanup(func() {
		managers, _ := filepath.Glob(dir + "/*/run")
		for _, runDir := range managers {
			harness.StopDetached(t, filepath.Dir(runDir))
		}
	})
	return dir
}
