package postgres

import "strings"

// An editor replaces tokens of a source.
type editor struct {
	*source
	pieces []string
	// opens and closes count the parentheses to write before and after a token.
	opens, closes map[int]int
	added         int
}

func newEditor(src *source) *editor {
	ed := &editor{source: src, pieces: make([]string, len(src.tokens))}
	for i, t := range src.tokens {
		if t.Token != semicolon {
			ed.pieces[i] = src.text[t.Start:t.End]
		}
	}
	return ed
}

// replace pads the text, so that it cannot join a neighbour into another token.
func (ed *editor) replace(first, last int, text string) {
	clear(ed.pieces[first : last+1])
	ed.pieces[first] = " " + text + " "
	ed.added += len(text)
}

// enclose puts a run of tokens in parentheses, whatever replaces them.
func (ed *editor) enclose(first, last int) {
	if ed.opens == nil {
		ed.opens, ed.closes = map[int]int{}, map[int]int{}
	}
	ed.opens[first]++
	ed.closes[last]++
}

// String leaves out the comments.
func (ed *editor) String() string {
	var b strings.Builder
	b.Grow(len(ed.text) + ed.added + 16)
	for i, piece := range ed.pieces {
		if i > 0 && ed.tokens[i].Start > ed.tokens[i-1].End {
			b.WriteByte(' ')
		}
		b.WriteString(strings.Repeat("(", ed.opens[i]))
		b.WriteString(piece)
		b.WriteString(strings.Repeat(")", ed.closes[i]))
	}
	return b.String()
}
