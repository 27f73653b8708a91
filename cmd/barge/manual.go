//go:build manual

package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"
)

// Built with this tag, the program only writes its man pages and completions
// under the share directory that it is given. The real one then needs no Markdown.
func init() {
	if len(os.Args) != 2 {
		log.Fatal("usage: go run -tags manual ./cmd/barge DIR")
	}
	if err := writeManual(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func writeManual(share string) error {
	root := new(app).root()
	root.DisableAutoGenTag = true
	for path, write := range map[string]func(path string) error{
		"man/man1/barge.1": func(path string) error {
			return doc.GenManTree(root, &doc.GenManHeader{Source: "Barge", Manual: "Barge manual"}, filepath.Dir(path))
		},
		"bash-completion/completions/barge":    func(path string) error { return root.GenBashCompletionFileV2(path, true) },
		"fish/vendor_completions.d/barge.fish": func(path string) error { return root.GenFishCompletionFile(path, true) },
		"zsh/site-functions/_barge":            root.GenZshCompletionFile, // where Fedora's looks
		"zsh/vendor-completions/_barge":        root.GenZshCompletionFile, // and Debian's
	} {
		path = filepath.Join(share, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), write(path)); err != nil {
			return err
		}
	}
	return nil
}
