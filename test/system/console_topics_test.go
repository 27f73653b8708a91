//go:build system

package system

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"
)

func TestConsoleShowsSubscriptionsAndRetainedTopics(t *testing.T) {
	const name, topic = "<b>a/b #1</b>", "prices/<img src=x>"
	var many strings.Builder
	for i := range 600 {
		fmt.Fprintf(&many, "{name = 'till-%03d', topic = 'tills/+'},\n", i)
	}
	s, origin := startWithConsole(t, "name = 'HQ'\nqueue = [{name = 'ORDERS'}]\nsubscription = [\n"+many.String()+
		"{name = '"+name+"', topic = 'prices/#', max_depth = 2},\n"+
		"{name = 'feed', topic = 'prices/+', to = 'ORDERS'}]\n")
	output(t, s.Command("publish", topic, "hats", "--retain"))
	output(t, s.Command("publish", "news", "unheard", "--retain"))
	b := signIn(t, s, origin)

	b.click("nav a", "Subscriptions")
	b.see(".figure", "Taken by nobody\n1")
	b.see(".cut", "the deepest 500")
	b.see("tr[data-key=feed]", "prices/+ → ORDERS")
	b.inspect("subscriptions")
	b.click(".ask input", "")
	b.press("TILL-599" + kb.Enter)
	b.see("tbody tr:only-child", "till-599")

	output(t, s.Command("publish", "prices/coats", "coats"))
	b.click("nav a", "Overview")
	b.click(".attention a", name)
	b.see(".heading", name+"\nRefusing")
	b.see(".figure", "Depth\n2")
	b.click(".message summary", "hats")
	b.see(".message .facts div", "Topic\n"+topic)
	require.Zero(t, b.count("main img, main b"))
	b.inspect("subscription")
	output(t, s.Command("get", "subscription="+name))
	b.see(".changed", "now has 1 message")
	b.click(".message a", "Trace")
	b.see(".outcomes", "2 reached")
	b.see(".trace tr", "Delivered from subscription "+name)

	output(t, s.Command("publish", "tills/all", "x", "--key", "to all"))
	output(t, s.Command("subscription", "clear", "till-300"))
	b.open("#/trace/to%20all")
	b.see(".outcomes", "1 missed it 599 reached")
	b.see(".trace tr:nth-child(2)", "Cleared on subscription till-300")
	b.see(".pager", "1–50 of 601")

	b.open("#/subscriptions/nobody")
	b.see(".problem", "has no subscription")
	b.click("nav a", "Retained")
	b.see("tbody tr", topic)
	require.Zero(t, b.count("main img"))
	b.inspect("retained")
	b.click(".ask input", "")
	b.press("+" + kb.Enter)
	b.see("tbody tr:only-child", "news")
	b.press("x" + kb.Enter)
	b.see(".problem", `"+x"`)
}
