// Command mkinc writes the MQI's C headers and COBOL copybooks from the table in client/mqi/table.
//
//	mkinc TABLE DIR         writes them in DIR
//	mkinc -probe TABLE DIR  writes there the programs with which the system tests check them
package main

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

func main() {
	probe := flag.Bool("probe", false, "write the programs that check the headers")
	flag.Parse()
	if flag.NArg() != 2 {
		fmt.Fprintln(os.Stderr, "usage: mkinc [-probe] TABLE DIR")
		os.Exit(2)
	}
	if err := run(os.DirFS(flag.Arg(0)), flag.Arg(1), *probe); err != nil {
		fmt.Fprintln(os.Stderr, "mkinc:", err)
		os.Exit(1)
	}
}

func run(source fs.FS, dir string, probe bool) error {
	t, err := load(source)
	if err != nil {
		return err
	}
	out := files{}
	if probe {
		writeProbes(out, t)
	} else {
		writeHeaders(out, t)
		writeCopybooks(out, t)
	}
	return out.save(dir)
}

// files are what has been generated, by name.
type files map[string]*file

type file struct{ bytes.Buffer }

func (out files) create(name string) *file {
	out[name] = &file{}
	return out[name]
}

func (out files) save(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, f := range out {
		if err := os.WriteFile(filepath.Join(dir, name), f.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) linef(format string, args ...any) {
	fmt.Fprintf(&f.Buffer, format+"\n", args...)
}
