//go:build system

package system

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bargemq/barge/test/site"
)

func TestMetricsAndAlertRulesPassPromtool(t *testing.T) {
	t.Parallel()
	promtool, address := need(t, "promtool"), site.FreeAddress()
	m := startManager(t, `
listener = [{name = "WEB", address = "`+address+`", protocols = ["http"]}]
queue = [{name = "A/B%C", max_depth = 10, warn_age = "1m"}]
subscription = [{name = "a \"b\"", topic = "#", max_depth = 10, max_bytes = "1MiB"}]
channel = [{name = "OUT", type = "sender", partner = "FAR", address = "`+site.FreeAddress()+`"}]
grant = [{who = "ANONYMOUS", privileges = ["display"]}]
`)
	invitingOffice{Site: m, address: site.FreeAddress()}.join(t, "SHOP") // for a site's metrics
	eventually(t, func() error {
		if strings.Contains(output(t, m.Command("site", "list")), "not reported") {
			return errors.New("the site has not reported")
		}
		return nil
	})
	output(t, m.Command("replica", "invite", "STANDBY", "--address", site.FreeAddress())) // for a group's metrics
	metrics := output(t, exec.Command(need(t, "curl"), "--silent", "--show-error", "--fail", "--noproxy", "*", "http://"+address+"/metrics"))
	check := exec.Command(promtool, "check", "metrics")
	check.Stdin = strings.NewReader(metrics)
	output(t, check)

	const rules = checkout + "/docs/examples/alerts.yml"
	require.Contains(t, output(t, exec.Command(promtool, "check", "rules", rules)), "15 rules found")
	output(t, exec.Command(promtool, "test", "rules", "testdata/alerts_test.yml"))
	text, err := os.ReadFile(rules)
	require.NoError(t, err)
	for _, name := range regexp.MustCompile(`barge_\w+`).FindAllString(string(text), -1) {
		require.Contains(t, metrics, "\n"+name+"{")
	}
}
