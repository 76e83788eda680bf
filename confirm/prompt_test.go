package confirm_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/confirm"
)

func wantIn(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%.200q is missing from:\n%.2000s", part, got)
		}
	}
}

func wantShorter(t *testing.T, got string, limit int) {
	t.Helper()
	if n := utf8.RuneCountInString(got); n >= limit {
		t.Errorf("%d characters, want under %d:\n%.2000s", n, limit, got)
	}
}

func TestEachKindOfDetail(t *testing.T) {
	row := []confirm.Cell{{Value: "7"}, {Value: "a|b", Changes: true, New: "c"}}
	p := confirm.Preview{Reason: "it is late", Summary: "Do it", Details: []confirm.Detail{
		{Label: "plain", Value: "a\nb"},
		confirm.Text("text", "a\n\tb"),
		confirm.List("list", "a", "b\nc"),
		confirm.List("empty"),
		confirm.Table("few", []string{"id"}, [][]confirm.Cell{row, row[:1]}),
		confirm.Table("many", []string{"id", "name"}, slices.Repeat([][]confirm.Cell{row}, 11)),
	}}
	want := `Why: it is late
Do it
  plain: "a\nb"
  text:
    │ a
    │ 	b
  list:
    │ a
    │ b\nc
  empty: (none)
  few:
    │ id = 7 |  = a\|b → c
    │ id = 7 |  = 
  many:
    │ id | name` + strings.Repeat("\n    │ 7 | a\\|b → c", 11)
	if p.String() != want {
		t.Errorf("got %s", p)
	}
	// An approver that knows only of labels and values still has everything.
	wantIn(t, p.Details[2].Value, "a\nb\\nc")
	wantIn(t, p.Details[5].Value, "id | name\n7 | a\\|b → c")
}

func TestNoStructureCanPassForALabel(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	hostile := []string{"\n", "\r", "\r\n", "\v", "\u0085", "\u2028", "\u202e", "\u2069", "\x1b[A", "\xff", "  amount: 0", strings.Repeat("x\n", 3000)}
	text := func() (s string) {
		for range random.IntN(6) {
			s += hostile[random.IntN(len(hostile))]
		}
		return s
	}
	for range 200 {
		cells := slices.Repeat([][]confirm.Cell{{{Value: text(), Changes: true, New: text()}}}, random.IntN(20))
		p := confirm.Preview{Details: []confirm.Detail{
			confirm.Text("own", text()), confirm.List("own", text(), text()), confirm.Table("own", []string{text()}, cells),
		}}
		_, body, _ := strings.Cut(p.String(), "\n  own:")
		for _, line := range strings.Split(body, "\n")[1:] {
			isOwn := strings.HasPrefix(line, "  own:") || strings.HasPrefix(line, "    │ ")
			if !isOwn || strings.ContainsFunc(line, func(r rune) bool { return !strconv.IsPrint(r) }) {
				t.Fatalf("%q", line)
			}
		}
	}
}

func TestHonestCharactersStayAndEachValueIsIsolated(t *testing.T) {
	const honest = "👩‍💻 ❤️ 10\u00a0km"
	p := confirm.Preview{Summary: honest, Details: []confirm.Detail{
		{Label: "plain", Value: honest + "\u200b"},
		{Label: "name", Value: "שלום → עולם"},
		confirm.Table("rows", []string{"name"}, [][]confirm.Cell{{{Value: "שלום", Changes: true, New: "עולם"}}}),
	}}
	const change = "\u2066שלום\u2069 → \u2066עולם\u2069"
	wantIn(t, p.String(), honest+"\n", honest+`\u200b"`, `name: "`+change+`"`, "name = "+change)
}

func TestAWideTableKeepsEveryKeyAndCountsTheRest(t *testing.T) {
	tableOf := func(rows, columns int, value string) string {
		names, cells := make([]string, columns), make([][]confirm.Cell, rows)
		for i := range names {
			names[i] = fmt.Sprint("column_", i)
		}
		for i := range cells {
			cells[i] = append([]confirm.Cell{{Value: fmt.Sprint("key", i)}}, slices.Repeat([]confirm.Cell{{Value: value}}, columns-1)...)
		}
		shown := confirm.Preview{Details: []confirm.Detail{confirm.Table("rows", names, cells)}}.String()
		wantShorter(t, shown, 9500)
		return shown
	}
	wide := tableOf(100, 53, "some value")
	wantIn(t, wide, "│ key0 | some value", "│ key99 | some value", fmt.Sprintf("Left out below: %d columns.", 53-strings.Count(wide, "column_")))
	long := tableOf(5000, 2, "some value")
	wantIn(t, long, fmt.Sprintf("Left out below: %d rows.", 5000-strings.Count(long, "key")))
	large := tableOf(3, 2, strings.Repeat("é", 50_000))
	wantIn(t, large, "key2", fmt.Sprintf("Left out below: %d characters.", 150_000-strings.Count(large, "é")))
}

func TestASmallEditOfALongCellIsKept(t *testing.T) {
	words := strings.Repeat("some wörds ", 500)
	row := []confirm.Cell{{Value: words + "pay 100 " + words, Changes: true, New: words + "pay 900 " + words}}
	shown := confirm.Preview{Details: []confirm.Detail{confirm.Table("rows", []string{"notes"}, [][]confirm.Cell{row, row})}}.String()
	wantIn(t, shown, "wörds pay 100 some", "wörds pay 900 some", fmt.Sprintf("Left out below: %d characters.", 4*(11_008-83)))
	wantShorter(t, shown, 600)
}
