package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"testing"

	"github.com/bargemq/barge/client"
	"github.com/bargemq/barge/ipc/claim"
	"github.com/bargemq/barge/test/site"
)

const definitions = `
[[queue]]
name = "ORDERS"
[[queue]]
name = "INVOICES"
[[queue]]
name = "PRICES"
[[queue]]
name = "ALARMS"
delivery_mode = "notice"
[[queue]]
name = "SCRATCH"
type = "model"
`

// The examples share these.
var (
	ctx  = context.Background()
	conn *client.Conn
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func TestMain(m *testing.M) {
	if err := withManager(m); err != nil {
		log.Fatal(err)
	}
}

func withManager(m *testing.M) (err error) {
	dir, err := os.MkdirTemp("", "barge-examples-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if output, err := exec.Command("go", "build", "-o", dir+"/", "../cmd/...").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	manager, err := site.New(dir, dir+"/qm", definitions)
	if err = errors.Join(err, os.Setenv(claim.DirVariable, dir+"/claims")); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, manager.Stop()) }()
	if err := manager.Start(ctx); err != nil {
		return err
	}
	if conn, err = client.Dial(ctx, dir+"/qm"); err != nil {
		return err
	}
	m.Run()
	return conn.Close()
}
