package main

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A name is an identifier with what qualifies it, as in {"audit", "File", "Head"}.
type name []string

func (n name) last() string { return n[len(n)-1] }

func (n name) endsWith(end name) bool {
	return len(end) <= len(n) && slices.Equal(n[len(n)-len(end):], end)
}

// A change is one line of the report. It has a name or a removed package.
type change struct {
	line string
	// name lacks its package if that is not one of our public ones, as for a method
	// that a public type gets by embedding.
	name name
	// topLevel is false for a method or a field.
	topLevel bool
	// removedPackage is a path from the module's root.
	removedPackage string
}

// entry returns how a changelog can always name the change.
func (c change) entry() string { return cmp.Or(c.removedPackage, strings.Join(c.name, ".")) }

var (
	removedPackage = regexp.MustCompile(`^package (\S+): removed$`)
	// As in "./guard/audit.(*File).Head, method set of *Log: removed".
	changedName   = regexp.MustCompile(`^((?:\S*/)?\w+)\.(\w+)(?:\.(\w+))?(?:, method set of (\w+))?: (.+)$`)
	receiverMarks = regexp.MustCompile(`[(*)]|\[[^\]]*\]`)
	// apidiff remarks on it when it has two messages for one name, and reports the second.
	remark = regexp.MustCompile(`^(! second, different message|  first: |  second: )`)
)

// parseReport fails on a line that it does not know, which could hide a break.
func parseReport(module, report string) ([]change, error) {
	var changes []change
	for line := range strings.Lines(report) {
		if remark.MatchString(line) {
			continue
		}
		c, ok := parseChange(module, strings.TrimPrefix(strings.TrimSpace(line), "- "))
		if !ok {
			return nil, fmt.Errorf("not a line of apidiff's report: %q", line)
		}
		changes = append(changes, c)
	}
	return changes, nil
}

func parseChange(module, line string) (change, bool) {
	if m := removedPackage.FindStringSubmatch(line); m != nil {
		return change{line: line, removedPackage: strings.TrimPrefix(m[1], module+"/")}, true
	}
	m := changedName.FindStringSubmatch(receiverMarks.ReplaceAllString(line, ""))
	if m == nil {
		return change{}, false
	}
	pkg, owner, member, what := m[1], cmp.Or(m[4], m[2]), m[3], m[5]

	c := change{line: line}
	if strings.HasPrefix(pkg, "./") && !strings.Contains(pkg+"/", "/internal/") {
		c.name = name{path.Base(pkg)}
	}
	c.name = append(c.name, owner)
	// No doc can show a method that an interface has gained. What breaks is the interface.
	c.topLevel = member == "" || strings.HasPrefix(what, "added")
	if !c.topLevel {
		c.name = append(c.name, member)
	}
	return c, true
}
