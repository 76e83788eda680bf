package main

import (
	"regexp"
	"strings"
)

var (
	// A span ends with its paragraph, so that a stray backtick spoils no more than that.
	blockOrSpan  = regexp.MustCompile("(?s:```.*?```|~~~.*?~~~)|`(?:[^`\n]|\n *[^`\\s])+`")
	indentedLine = regexp.MustCompile(`(?m)^(?: {4}|\t).*$`)
	wordsInCode  = regexp.MustCompile(`"[^"\n]*"|(?://|#) .*`)
	receiver     = regexp.MustCompile(`\(\*([\w.]+)\)\.`)
	dottedName   = regexp.MustCompile(`\.?\w+(?:\.\w+)*`)
)

// markedCode returns the code spans and the fenced blocks.
func markedCode(markdown string) string {
	return strings.Join(blockOrSpan.FindAllString(markdown, -1), "\n")
}

// indentedLines returns the other kind of block, and with it some prose in lists.
func indentedLines(markdown string) string {
	return strings.Join(indentedLine.FindAllString(markdown, -1), "\n")
}

// withoutWords drops the comments and the strings from code.
func withoutWords(code string) string { return wordsInCode.ReplaceAllString(code, " ") }

// namesIn returns each whole run of identifiers and dots. One that follows an
// expression, as in f().Close, starts with "".
func namesIn(text string) (names []name) {
	for _, found := range dottedName.FindAllString(receiver.ReplaceAllString(text, "$1."), -1) {
		names = append(names, strings.Split(found, "."))
	}
	return names
}
