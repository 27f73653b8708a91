package report

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/bargemq/barge/test/bench/internal/stat"
)

// The layout, in pixels.
const (
	chartWidth  = 720
	margin      = 12
	barLeft     = 130
	barLongest  = 500
	barHeight   = 16
	lineHeight  = 21
	groupHeight = 3*lineHeight + 12
)

// The chart has no background, so these are mid-tones that show on white and on black.
const (
	textColor  = "#737d89"
	bargeColor = "#2f81f7"
	peerColor  = "#8c959f"
)

// Chart draws a pair of bars for each headline as SVG. Each pair has a scale of
// its own, which starts at zero.
func Chart(headlines []Headline) string {
	var svg strings.Builder
	height := 2*margin + len(headlines)*groupHeight + barHeight
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="system-ui, Helvetica, Arial, sans-serif" font-size="13" fill="%s">`+"\n", chartWidth, height, textColor)
	svg.WriteString("<title>Barge beside its best peer in each measure</title>\n")
	for i, h := range headlines {
		top, better := margin+i*groupHeight, "higher"
		if h.LowerIsBetter {
			better = "lower"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d"><tspan font-weight="bold">%s</tspan> (%s; %s is better)</text>`+"\n",
			margin, top+13, html.EscapeString(h.Title), h.Unit, better)
		scale := barLongest / slices.Max(slices.Concat(h.Barge, h.Peer))
		drawBar(&svg, top+lineHeight, "Barge", h.Barge, scale, bargeColor)
		if h.PeerName != "" {
			drawBar(&svg, top+2*lineHeight, h.PeerName, h.Peer, scale, peerColor)
		}
	}
	fmt.Fprintf(&svg, `<text x="%d" y="%d" font-size="12">Bars are medians, and whiskers the range. Each pair has its own scale.</text>`+"\n</svg>\n",
		margin, height-margin)
	return svg.String()
}

func drawBar(svg *strings.Builder, top int, name string, values stat.Sample, scale float64, color string) {
	low, high := barLeft+scale*slices.Min(values), barLeft+scale*slices.Max(values)
	baseline := top + barHeight - 3
	fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", barLeft-8, baseline, html.EscapeString(name))
	// The bar is translucent, so that a whisker of the same color shows on it and beyond it.
	fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%.1f" height="%d" rx="2" fill="%s" fill-opacity=".55"/>`+"\n",
		barLeft, top, scale*values.Median(), barHeight, color)
	if len(values) > 1 {
		fmt.Fprintf(svg, `<path d="M%.1f %dv10m0-5H%.1fm0-5v10" fill="none" stroke="%s" stroke-width="2"/>`+"\n",
			low, top+barHeight/2-5, high, color)
	}
	fmt.Fprintf(svg, `<text x="%.1f" y="%d">%s</text>`+"\n", high+8, baseline, stat.Number(values.Median()))
}
