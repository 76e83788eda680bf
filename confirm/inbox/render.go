package inbox

// This file turns a page into HTML.

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/text"
)

var (
	//go:embed page/*.html
	templates embed.FS
	//go:embed page/page.css
	style string
	//go:embed page/page.js
	script string

	// Most programs that link this package never serve the page.
	pageTemplate = sync.OnceValue(parseTemplates)

	pageHeaders = map[string]string{
		"Content-Security-Policy": "default-src 'none'; style-src " + hashSource(style) + "; script-src " + hashSource(script) +
			"; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
		"Cache-Control":          "no-store",
		"Referrer-Policy":        "same-origin",
		"X-Content-Type-Options": "nosniff",
	}
)

func parseTemplates() *template.Template {
	return template.Must(template.New("page.html").Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(style) }, "script": func() template.JS { return template.JS(script) },
		"text": inline, "lines": marked, "extent": extent, "table": tableOf, "change": changeOf, "item": item,
		"ago": ago, "within": within, "count": text.Count, "oneLine": text.OneLine,
		"isStock": func(summary string) bool { return summary == approver.StockSummary },
		"ends":    func(decided time.Time) time.Time { return decided.Add(decisionLifetime) },
	}).ParseFS(templates, "page/*.html"))
}

func hashSource(source string) string {
	digest := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(digest[:]) + "'"
}

func render(w http.ResponseWriter, status int, p *page) error {
	var html bytes.Buffer
	if err := pageTemplate().Execute(&html, p); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // the browser has gone
	return nil
}

// marked escapes s, and shows the characters that can deceive as code points. The template
// would take seconds over the millions of runs that one argument can have.
func marked(s string) template.HTML {
	var b strings.Builder
	for run, deceives := range text.Pieces(s) {
		if !deceives {
			b.WriteString(template.HTMLEscapeString(run))
			continue
		}
		b.WriteString("<mark>")
		separator := ""
		for _, r := range run {
			fmt.Fprintf(&b, "%s%U", separator, r)
			separator = " "
		}
		b.WriteString("</mark>")
	}
	return template.HTML(b.String())
}

// inline is marked for a value among others, which it must not reorder. It runs from left
// to right whatever its first letter, as a path or a statement does.
func inline(s string) template.HTML {
	return template.HTML(text.Isolated(s, func(side string) string { return `<bdi dir="ltr">` + string(marked(side)) + "</bdi>" }))
}

// extent describes a value that gets the page's whole width, so that padding cannot pass
// for its end. It is empty for a short one.
func extent(value string) string {
	const shortLine = 120
	lines, characters := strings.Count(strings.TrimSuffix(value, "\n"), "\n")+1, utf8.RuneCountInString(value)
	if !strings.Contains(value, "\n") && characters <= shortLine {
		return ""
	}
	return text.Count(lines, "line") + ", " + text.Count(characters, "character")
}

type table struct {
	Columns []string
	Rows    [][]confirm.Cell
}

func tableOf(d confirm.Detail) (t table) {
	t.Columns, t.Rows = d.Cells()
	return t
}

var lineEnds = strings.NewReplacer("\r\n", "↵", "\n", "↵")

// item keeps a list's item to one line, so that it cannot pass for several.
func item(s string) template.HTML { return inline(lineEnds.Replace(s)) }

// A change is what differs between a cell's two values, and what stands around that in both.
type change struct{ Before, Old, New, After string }

// changeOf leaves short values whole.
func changeOf(cell confirm.Cell) change {
	const shortValue = 80
	old, next := cell.Value, cell.New
	if old != next && strings.ReplaceAll(old, "\r\n", "\n") == strings.ReplaceAll(next, "\r\n", "\n") {
		old, next = strings.ReplaceAll(old, "\r", "␍"), strings.ReplaceAll(next, "\r", "␍") // or else they would look the same
	}
	start, end := text.Common(old, next)
	if start+end <= shortValue || old == next {
		return change{Old: old, New: next}
	}
	return change{old[:start], old[start : len(old)-end], next[start : len(next)-end], old[len(old)-end:]}
}

func ago(t time.Time) string {
	if time.Since(t) < time.Minute {
		return "just now"
	}
	return roughly(time.Since(t)) + " ago"
}

func within(t time.Time) string { return roughly(max(time.Until(t), time.Minute)) }

func roughly(d time.Duration) string {
	switch {
	case d < 90*time.Minute:
		return text.Count(int(d.Round(time.Minute).Minutes()), "minute")
	case d < 48*time.Hour:
		return text.Count(int(d.Round(time.Hour).Hours()), "hour")
	}
	return text.Count(int(d.Hours()/24), "day")
}
