package main

import (
	"regexp"
	"slices"
)

// unannounced returns the changes that need an entry in the changelog, and have none.
func unannounced(changes []change, r *release, changelog string) (missing []change) {
	for _, c := range changes {
		if r.shows(c) && !r.announces(changelog, c) {
			missing = append(missing, c)
		}
	}
	return missing
}

// shows reports whether the docs may mean the changed name anywhere. In doubt they do.
func (r *release) shows(c change) bool {
	if c.removedPackage != "" {
		return true
	}
	for _, shown := range r.shown {
		for i, identifier := range shown {
			if identifier != c.name.last() {
				continue
			}
			// Any value may have the method or field, but guard.Tool is not policy.Tool.
			isAnothers := c.topLevel && len(c.name) > 1 && i > 0 && shown[i-1] != c.name[0]
			if !isAnothers {
				return true
			}
		}
	}
	return false
}

// announces reports whether the changelog names the change, and nothing else by
// the same words. A name without a dot counts only as code.
func (r *release) announces(changelog string, c change) bool {
	code := markedCode(changelog)
	if c.removedPackage != "" {
		wholePath := regexp.MustCompile("[`\"/]" + regexp.QuoteMeta(c.removedPackage) + "[`\"]")
		return wholePath.MatchString(code)
	}
	dotted := slices.DeleteFunc(namesIn(changelog), func(n name) bool { return len(n) == 1 })
	return slices.ContainsFunc(slices.Concat(dotted, namesIn(withoutWords(code))), func(written name) bool {
		return written.endsWith(c.name) || c.name.endsWith(written) && !r.hasAnother(written, c.name)
	})
}

// hasAnother reports whether short could also stand for something other than full.
func (r *release) hasAnother(short, full name) bool {
	return slices.ContainsFunc(r.declared, func(other name) bool {
		return other.endsWith(short) && !slices.Equal(other, full)
	})
}
