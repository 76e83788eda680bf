package text

import "strings"

// DidYouMean returns " (did you mean NAME?)" with the name that is nearest to a
// misspelt word, or "" if none is near. It never repeats the word itself.
func DidYouMean(word string, names []string) string {
	const longest = 128
	if len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	nearest, fewest := "", longest
	for _, name := range names {
		lower := strings.ToLower(name[:min(len(name), longest)])
		edits := editDistance(word, lower)
		// "confirmation" and "rate_limit" are many edits from "confirm" and "rate".
		sameStart := min(len(word), len(lower)) >= 4 && (strings.HasPrefix(word, lower) || strings.HasPrefix(lower, word))
		if edits < fewest && (edits <= max(1, len(lower)/3) || sameStart) {
			nearest, fewest = name, edits
		}
	}
	if nearest == "" {
		return ""
	}
	return " (did you mean " + OneLine(nearest) + "?)"
}

// editDistance counts the bytes to insert, delete, replace or swap with a neighbour.
func editDistance(a, b string) int {
	twoAbove, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		twoAbove, above, row = above, row, twoAbove
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = 1 + min(above[j+1], row[j], above[j])
			if a[i] == b[j] {
				row[j+1] = above[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], 1+twoAbove[j-1])
			}
		}
	}
	return row[len(b)]
}
