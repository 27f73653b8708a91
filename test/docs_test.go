package test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/site"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	prompt       = regexp.MustCompile(`(?m)^\$ `)
)

// TestManual runs each page's console blocks, in order, in a scratch copy of the
// clone. In their output, ... stands for anything.
func TestManual(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../docs/*.md")
	require.NoError(t, err)
	for _, page := range append(pages, "../README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		blocks := consoleBlock.FindAllStringSubmatch(string(text), -1)
		if len(blocks) == 0 {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			dir := scratchClone(t)
			for _, block := range blocks {
				for _, exchange := range prompt.Split(block[1], -1)[1:] {
					command, want, _ := strings.Cut(exchange, "\n")
					shell := exec.Command("sh", "-c", "exec 2>&1; "+command)
					shell.Dir, shell.Env = dir, append(os.Environ(), "BARGE_DIR="+dir+"/default")
					require.Regexp(t, `(?s)\A`+strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".*")+`\z`, run(t, shell).stdout, command)
				}
			}
		})
	}
}

func scratchClone(t *testing.T) string {
	dir := t.TempDir()
	for _, part := range []string{"docs", "client", "ipc"} {
		require.NoError(t, os.CopyFS(filepath.Join(dir, part), os.DirFS(filepath.Join("..", part))))
	}
	branch, hq, err := site.Examples("../docs")
	require.NoError(t, errors.Join(err,
		exec.Command("cp", "../go.mod", "../go.sum", dir).Run(),
		os.WriteFile(dir+"/docs/examples/branch.toml", []byte(branch), 0o600),
		os.WriteFile(dir+"/docs/examples/hq.toml", []byte(hq), 0o600)))
	t.Cleanup(func() {
		managers, _ := filepath.Glob(dir + "/*/run")
		for _, runDir := range managers {
			stopDetached(t, filepath.Dir(runDir))
		}
	})
	return dir
}
