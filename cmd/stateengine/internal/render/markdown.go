package render

import (
	"fmt"
	"html"
	"regexp"
	"strings"

	"github.com/stateengine/stateengine/engine"
)

// Past these a picture is unreadable, and Mermaid refuses more than 500 edges.
const (
	mostPicturedNodes = 80
	mostPicturedEdges = 400
)

// Markdown shows a plan for a pull request. Text from objects appears only in
// code blocks and in HTML blocks, where Markdown is not interpreted.
func (s Style) Markdown(plan *engine.Plan, picture Picture, failure error) string {
	var b strings.Builder
	fmt.Fprintf(&b, "<h3>Plan for %s</h3>\n\n**%s**\n\n", code(Line(plan.Namespace+"/"+plan.Graph)), tally(plan))
	if failure != nil {
		b.WriteString("This plan cannot be applied:\n\n" + fenced("text", Lines(failure.Error(), "")+"\n") + "\n")
	}
	for _, c := range plan.Changes {
		if s.shows(c) {
			s.writeChange(&b, c)
		}
	}
	caption := ""
	if !picture.fits() {
		picture, caption = picture.changed(), "The picture has only the nodes that change.\n\n"
	}
	switch {
	case !picture.fits():
		b.WriteString("Too many nodes change for a picture.\n")
	case len(picture) > 0:
		b.WriteString(caption + fenced("mermaid", picture.Mermaid()))
	}
	return b.String()
}

func (s Style) writeChange(b *strings.Builder, c engine.Change) {
	var body strings.Builder
	if c.Reason != "" {
		body.WriteString("# " + Lines(c.Reason, "# ") + "\n")
	}
	for _, d := range s.details(c) {
		// A diff block colours a changed line by "!".
		body.WriteString(strings.ReplaceAll(d.mark, "~", "!") + " " + d.text + "\n")
	}
	open := " open"
	if c.Error == "" && len(c.Warnings) == 0 && (c.Action == engine.Create || c.Action == engine.None) {
		open = ""
	}
	fmt.Fprintf(b, "<details%s><summary><b>%s</b> %s</summary>\n\n", open, c.Action, code(Label(c.Node, c.Object)))
	if body.Len() > 0 {
		b.WriteString(fenced("diff", body.String()) + "\n")
	}
	b.WriteString("</details>\n\n")
}

func code(line string) string { return "<code>" + html.EscapeString(line) + "</code>" }

var backticks = regexp.MustCompile("`{3,}")

// fenced makes a code block with a fence that nothing in body can close.
func fenced(language, body string) string {
	fence := "```"
	for _, run := range backticks.FindAllString(body, -1) {
		fence = max(fence, run+"`")
	}
	return fence + language + "\n" + body + fence + "\n"
}
