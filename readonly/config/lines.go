package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/file/document"
)

// This file rewords the errors of package readonly for someone who has the file
// before them, and not the Go types.

// A mention is a name in the file. Both texts are in lower case.
type mention struct {
	name, path string
	line       int
}

// name reads a name in the database, and remembers where it stands.
func (c *Config) name(v document.Value) string {
	name := v.Name()
	c.mentions = append(c.mentions, mention{strings.ToLower(name), strings.ToLower(v.Path()), v.Line()})
	return name
}

const inQuotes = `("(?:[^"\\]|\\.)*")`

// subjects find the name that an error is about, and say under which key it stands.
var subjects = []struct {
	pattern *regexp.Regexp
	key     string
}{
	{regexp.MustCompile(`^the tool ` + inQuotes), "tools"},
	{regexp.MustCompile(`lifts the [a-z ]+ on ` + inQuotes), ".lift_"},
	{regexp.MustCompile(`row filter (?:on|of schema .*? names) ` + inQuotes), ".row_filters"},
	{regexp.MustCompile(`limit (?:on|of schema .*? names) ` + inQuotes), ".table_limits"},
	{regexp.MustCompile(`deny list of schema .*? names ` + inQuotes), ".deny_tables"},
	{regexp.MustCompile(`(?:mask on|policy gives) ` + inQuotes), ".column_masks"},
	{regexp.MustCompile(`protected column \(([^,)]+)[^)]*\)`), ".column_masks"},
	{regexp.MustCompile(inQuotes), ""},
}

var (
	roleInError  = regexp.MustCompile(`the role ` + inQuotes)
	fieldsAsKeys = strings.NewReplacer("AllowMaskedKeys", "masking.allow_masked_keys",
		"RequireReadOnlyAccount", "database.require_read_only_account", "RequireTLS", "database.ssl")
)

func (c *Config) inFileTerms(err error) error {
	faults := strings.Split(fieldsAsKeys.Replace(err.Error()), "\n")
	for i, fault := range faults {
		faults[i] = c.withLine(fault)
	}
	return reworded{err, strings.Join(faults, "\n")}
}

// withLine adds the lines on which a fault's subject stands.
func (c *Config) withLine(fault string) string {
	for _, subject := range subjects {
		at := subject.pattern.FindStringSubmatchIndex(fault)
		if at == nil {
			continue
		}
		name := lowerUnquoted(fault[at[2]:at[3]])
		found := slices.DeleteFunc(slices.Clone(c.mentions), func(m mention) bool {
			return !strings.Contains(m.path, subject.key) || m.name != name && !strings.HasSuffix(m.name, "."+name)
		})
		found = preferring(found, func(m mention) bool { return m.name == name })
		if role := roleInError.FindStringSubmatch(fault); role != nil {
			found = preferring(found, func(m mention) bool { return strings.Contains(m.path, "access.roles."+lowerUnquoted(role[1])+".") })
		}
		found = preferring(found, func(m mention) bool { return !strings.Contains(m.path, "access.roles.") })
		if len(found) == 0 {
			break
		}
		var lines []string
		for _, m := range found[:min(len(found), 3)] {
			lines = append(lines, strconv.Itoa(m.line))
		}
		return fault[:at[1]] + " (line " + strings.Join(slices.Compact(lines), " or ") + ")" + fault[at[1]:]
	}
	return fault
}

// preferring returns the mentions that are better, or all if none is.
func preferring(mentions []mention, better func(mention) bool) []mention {
	if !slices.ContainsFunc(mentions, better) {
		return mentions
	}
	return slices.DeleteFunc(mentions, func(m mention) bool { return !better(m) })
}

func lowerUnquoted(name string) string {
	if plain, err := strconv.Unquote(name); err == nil {
		name = plain
	}
	return strings.ToLower(name)
}

var lineNumber = regexp.MustCompile(`\((line \d+(?: or \d+)*)\)|^(line \d+)`)

// lineOf returns the most exact place that an error of this package names, or "".
func lineOf(err error) (line string) {
	for _, match := range lineNumber.FindAllStringSubmatch(err.Error(), 2) {
		if match[1] != "" {
			return match[1]
		}
		line = match[2]
	}
	return line
}

type reworded struct {
	cause   error
	message string
}

func (e reworded) Error() string { return e.message }
func (e reworded) Unwrap() error { return e.cause }
