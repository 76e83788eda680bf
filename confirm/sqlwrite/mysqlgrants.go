package sqlwrite

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// grants are the lines of SHOW GRANTS, which include those of the active roles.
type grants []record

func readGrants(s *session) (_ grants, err error) {
	if s.known.grants == nil {
		s.known.grants, err = s.records(s.query("SHOW GRANTS"))
	}
	return s.known.grants, err
}

// onColumns follows a privilege that is held on some columns.
const onColumns = "(columns)"

var (
	grantLine  = regexp.MustCompile("^(GRANT|REVOKE) (.+?) ON ((?:\\*|`(?:[^`]|``)+`)\\.(?:\\*|`(?:[^`]|``)+`)) (?:TO|FROM) ")
	columnList = regexp.MustCompile(` \([^)]*\)`)
)

// has reports whether the account surely holds a privilege on a table, or with nil
// on every table of the server.
func (g grants) has(privilege string, name *engine.Name) bool {
	objects := []string{"*.*"}
	if name != nil {
		quote := engine.Dialect{}.Quote
		asPattern := strings.NewReplacer(`_`, `\_`, `%`, `\%`).Replace(name.Schema)
		objects = append(objects, quote(name.Schema)+".*", quote(asPattern)+".*", quote(name.Schema)+"."+quote(name.Table))
	}
	held := false
	for _, line := range g {
		match := grantLine.FindStringSubmatch(line[0])
		if match == nil {
			continue
		}
		listed := strings.Split(columnList.ReplaceAllString(match[2], onColumns), ", ")
		if !slices.Contains(listed, privilege) && !slices.Contains(listed, "ALL PRIVILEGES") {
			continue
		}
		covers := slices.Contains(objects, match[3])
		if match[1] == "REVOKE" && (covers || name == nil) {
			return false
		}
		held = held || covers
	}
	return held
}
